"""Looks up an editor's context in its project once a line, and keeps it while the line is typed."""

import asyncio
import sqlite3
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path, PureWindowsPath

from copilot_proxy.project.buffers import Buffers, edited, opened, whole_file
from copilot_proxy.project.counting import Counted, count
from copilot_proxy.project.recognising import Match, recognise
from copilot_proxy.project.retrieval import RetrievedSnippets, retrieve
from copilot_proxy.project.search import CursorText, by_relevance, search
from copilot_proxy.project.view import View
from copilot_proxy.project.workspace import Workspace


@dataclass(frozen=True, slots=True, kw_only=True)
class Context:
    place: CursorText
    versions: dict[Workspace, int]  # of every workspace that the caller may draw on
    match: Match | None
    buffers: Buffers
    counted: Counted | None = None
    quotes: RetrievedSnippets | None = None

    @property
    def num_bytes(self) -> int:
        """The memory that its texts and token ids take."""
        texts = self.place.prefix, self.place.suffix, *self.buffers.values()
        return sum(map(sys.getsizeof, texts)) + (self.counted.num_bytes if self.counted else 0)


async def context_for(
    place: CursorText, workspaces: Sequence[Workspace], earlier: Context | None
) -> Context:
    for workspace in workspaces:
        workspace.asked_at = time.monotonic()
    if earlier and earlier.versions == _versions(workspaces) and place.is_beside(earlier.place):
        return replace(earlier, place=place)
    return await asyncio.to_thread(look_up, place, workspaces, earlier)


def look_up(place: CursorText, workspaces: Sequence[Workspace], earlier: Context | None) -> Context:
    buffers = edited(earlier.buffers, earlier.match, earlier.place) if earlier else {}
    hits_in = cache(partial(search, place=place))
    versions = _versions(workspaces)
    match = recognise(workspaces, place, hits_in, buffers) or _as_before(place, earlier, workspaces)
    context = Context(place=place, versions=versions, match=match, buffers=buffers)
    if match is None or (vocabulary := match.workspace.vocabulary) is None:
        return context
    with suppress(sqlite3.DatabaseError), match.workspace.reading() as index:
        buffers = opened(buffers, match, index)
        whole = whole_file(place, buffers.get(match, ""))
        here = {
            k.file: text for k, text in buffers.items() if k.file and k.workspace is match.workspace
        }
        view = View(index, vocabulary, here)
        hits = [hit for hit in hits_in(index) if hit.file != match.file]
        if (path := Path(place.path)).is_relative_to(root := match.workspace.root):
            whole = whole._replace(path=path.relative_to(root).as_posix())
        counted = count(view, whole, match.file, by_relevance(index, hits, whole, match.file))
        is_same_file = earlier and earlier.place.path == place.path
        held = earlier.quotes if earlier and is_same_file else None
        quotes = retrieve(view, hits, place, held)
        return replace(context, buffers=buffers, counted=counted, quotes=quotes)
    return context


def _as_before(
    place: CursorText, earlier: Context | None, workspaces: Sequence[Workspace]
) -> Match | None:
    """Keep the workspace that this editor's previous request showed its named repository to be.

    A server on another machine has no other way to place a new file.
    """
    if not (earlier and earlier.match and earlier.match.workspace in workspaces):
        return None
    is_relative = not PureWindowsPath(place.path).anchor and ".." not in place.path
    is_same_repo = place.repo and place.repo == earlier.place.repo
    return Match(earlier.match.workspace, None) if is_relative and is_same_repo else None


def _versions(workspaces: Sequence[Workspace]) -> dict[Workspace, int]:
    return {workspace: workspace.version for workspace in workspaces}

"""Looks up an editor's context in its project once a line, and keeps it while the line is typed."""

import asyncio
import sqlite3
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path, PureWindowsPath

from copilot_proxy.project.buffers import Buffers, edited, opened, whole_file
from copilot_proxy.project.counting import Counted, EditorText, count, count_unindexed
from copilot_proxy.project.recent import RecentEdits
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
    recent: RecentEdits = field(default_factory=RecentEdits)
    counted: Counted | None = None
    quotes: RetrievedSnippets | None = None

    @property
    def num_bytes(self) -> int:
        """The memory that its texts and token ids take."""
        texts = self.place.prefix, self.place.suffix, *self.buffers.values()
        texts += (*self.recent.files.values(),)
        return sum(map(sys.getsizeof, texts)) + (self.counted.num_bytes if self.counted else 0)


async def context_for(
    place: CursorText,
    workspaces: Sequence[Workspace],
    earlier: Context | None,
    sent: EditorText | None,
) -> Context:
    """Look up the text to count for a cursor. With no `sent`, it is only a workspace's."""
    for workspace in workspaces:
        workspace.asked_at = time.monotonic()
    if earlier and earlier.versions == _versions(workspaces) and place.is_beside(earlier.place):
        return replace(earlier, place=place)
    return await asyncio.to_thread(look_up, place, workspaces, earlier, sent)


def look_up(
    place: CursorText,
    workspaces: Sequence[Workspace],
    earlier: Context | None,
    sent: EditorText | None = None,
) -> Context:
    buffers = edited(earlier.buffers, earlier.match, earlier.place) if earlier else {}
    hits_in = cache(partial(search, place=place))
    versions = _versions(workspaces)
    match = recognise(workspaces, place, hits_in, buffers) or _as_before(place, earlier, workspaces)
    is_followed = sent is not None and sent.is_one_editor
    recent = _carried_over(earlier, place, match) if is_followed else RecentEdits()
    context = Context(place=place, versions=versions, match=match, buffers=buffers, recent=recent)
    if match is None or (vocabulary := match.workspace.vocabulary) is None:
        if match or not sent:
            return context
        recent = recent.at(place) if is_followed else recent
        return replace(context, recent=recent, counted=count_unindexed(place, sent, recent))
    with suppress(sqlite3.DatabaseError), match.workspace.reading() as index:
        buffers = opened(buffers, match, index)
        whole = whole_file(place, buffers.get(match, ""))
        if is_followed and match.file:  # a file that the index lacks may be an ignored one
            recent = recent.at(place, buffers[match])
        here = {
            k.file: text for k, text in buffers.items() if k.file and k.workspace is match.workspace
        }
        view = View(index, vocabulary, here)
        hits = [hit for hit in hits_in(index) if hit.file != match.file]
        if (path := Path(place.path)).is_relative_to(root := match.workspace.root):
            whole = whole._replace(path=path.relative_to(root).as_posix())
        related = by_relevance(index, hits, whole, match.file)
        counted = count(view, whole, match.file, related, recent)
        is_same_file = earlier and earlier.place.path == place.path
        held = earlier.quotes if earlier and is_same_file else None
        quotes = retrieve(view, hits, place, held)
        return replace(context, buffers=buffers, recent=recent, counted=counted, quotes=quotes)
    return context


def _carried_over(earlier: Context | None, place: CursorText, match: Match | None) -> RecentEdits:
    """Keep the editor's recent edits for as long as it stays in one project."""
    if earlier is None:
        return RecentEdits()
    then = earlier.match.workspace if earlier.match else earlier.place.repo
    now = match.workspace if match else place.repo
    return earlier.recent.leaving(earlier.place) if then == now else RecentEdits()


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

"""What one editor is given of its project. It is looked up once a line, and kept while typing."""

import asyncio
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial

from copilot_proxy.project.buffers import Buffers, edited, opened, whole_file
from copilot_proxy.project.counting import Counted, count
from copilot_proxy.project.recognising import Match, recognise
from copilot_proxy.project.retrieval import RetrievedSnippets, quote
from copilot_proxy.project.search import CursorText, by_relevance, search
from copilot_proxy.project.view import View
from copilot_proxy.project.workspace import Workspace


@dataclass(frozen=True, slots=True, kw_only=True)
class Context:
    place: CursorText
    versions: dict[Workspace, int]  # of all that it could have drawn on
    match: Match | None
    buffers: Buffers
    counted: Counted | None = None
    quotes: RetrievedSnippets | None = None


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
    versions, match = _versions(workspaces), recognise(workspaces, place, hits_in)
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
        counted = count(view, whole, match.file, by_relevance(index, hits, whole, match.file))
        is_same_file = earlier and earlier.place.path == place.path
        quotes = quote(view, hits, place, earlier.quotes if earlier and is_same_file else None)
        return replace(context, buffers=buffers, counted=counted, quotes=quotes)
    return context


def _versions(workspaces: Sequence[Workspace]) -> dict[Workspace, int]:
    return {workspace: workspace.version for workspace in workspaces}

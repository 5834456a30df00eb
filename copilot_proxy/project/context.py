"""What one editor is given of its project. It is looked up once a line, and kept while typing."""

import asyncio
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from copilot_proxy.engines.counts import Counts
from copilot_proxy.project.buffers import Buffers, edited, opened
from copilot_proxy.project.counting import count
from copilot_proxy.project.recognising import Match, recognise
from copilot_proxy.project.search import Place
from copilot_proxy.project.workspace import Workspace
from copilot_proxy.prompt.layout import Prompt


@dataclass(frozen=True, slots=True, kw_only=True)
class Context:
    place: Place
    match: Match | None
    buffers: Buffers
    counts: Counts | None
    conditions: object = None  # all but the place that it was worked out from


async def context_for(
    place: Place, prompt: Prompt, workspaces: Sequence[Workspace], earlier: Context | None
) -> Context:
    for workspace in workspaces:
        workspace.asked_at = time.monotonic()
    shown = prompt.shown.prefix if prompt.shown else ""
    conditions = [(each, each.version) for each in workspaces], _whole_lines(shown)
    if earlier and conditions == earlier.conditions and _is_on_same_line(place, earlier.place):
        return replace(earlier, place=place)
    context = await asyncio.to_thread(look_up, place, prompt, workspaces, earlier)
    return replace(context, conditions=conditions)


def look_up(
    place: Place, prompt: Prompt, workspaces: Sequence[Workspace], earlier: Context | None
) -> Context:
    buffers = edited(earlier.buffers, earlier.match, earlier.place) if earlier else {}
    match, counts = recognise(workspaces, place), None
    if match and (vocabulary := match.workspace.vocabulary):
        with suppress(sqlite3.DatabaseError), match.workspace.reading() as index:
            buffers = opened(buffers, match, index)
            counts = count(index, vocabulary, buffers, match, place, prompt)
    return Context(place=place, match=match, buffers=buffers, counts=counts)


def _is_on_same_line(place: Place, earlier: Place) -> bool:
    """An editor that sends only so much may have dropped a line from the top."""
    above, above_then = _whole_lines(place.prefix), _whole_lines(earlier.prefix)
    line, line_then = place.prefix[len(above) :], earlier.prefix[len(above_then) :]
    is_typed_on = line.startswith(line_then) or line_then.startswith(line)
    is_same_frame = place._replace(prefix="") == earlier._replace(prefix="")
    return is_same_frame and is_typed_on and above_then.endswith(above)


def _whole_lines(text: str) -> str:
    return text[: text.rfind("\n") + 1]

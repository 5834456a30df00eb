"""Chooses similar code for the prompt, and keeps it for a while: a change costs a prefill."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from copilot_proxy.project.index import Hit
from copilot_proxy.project.search import CursorText
from copilot_proxy.project.view import View
from copilot_proxy.prompt.layout import Snippet

MAX_SNIPPETS = 3
LINES_HELD = 20  # the cursor may move down so far before the snippets are chosen again


class RetrievedSnippets(NamedTuple):
    snippets: Mapping[Hit, Snippet]
    last_line: str  # above the cursor, when they were chosen


def retrieve(
    view: View, hits: Sequence[Hit], place: CursorText, earlier: RetrievedSnippets | None
) -> RetrievedSnippets:
    lines = [
        line for line in place.lines_above.rsplit("\n", LINES_HELD)[-LINES_HELD:] if line.strip()
    ]
    lines = lines or [place.prefix]
    if earlier and earlier.snippets and earlier.last_line in lines:
        is_unchanged = (
            view.passage(hit) == snippet.text for hit, snippet in earlier.snippets.items()
        )
        if all(is_unchanged):
            return earlier
    snippets: dict[Hit, Snippet] = {}
    for hit in hits:
        is_new = all(hit.file != other.file for other in snippets)
        if is_new and (text := view.passage(hit)):
            snippets[hit] = Snippet(hit.file.path, text)
        if len(snippets) == MAX_SNIPPETS:
            break
    return RetrievedSnippets(snippets, max(lines[-3:], key=len))

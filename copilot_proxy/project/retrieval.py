"""Similar code for the prompt. It stays the same for a while, since a change costs a prefill."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from copilot_proxy.project.index import Hit
from copilot_proxy.project.search import CursorText
from copilot_proxy.project.view import View
from copilot_proxy.prompt.layout import Snippet

MAX_QUOTES = 3
LINES_HELD = 20  # for which the cursor may move on before they are chosen again


class RetrievedSnippets(NamedTuple):
    snippets: Mapping[Hit, Snippet]
    last_line: str  # above the cursor, when they were chosen


def quote(
    view: View, hits: Sequence[Hit], place: CursorText, earlier: RetrievedSnippets | None
) -> RetrievedSnippets:
    lines = [
        line for line in place.lines_above.rsplit("\n", LINES_HELD)[-LINES_HELD:] if line.strip()
    ]
    lines = lines or [place.prefix]
    if earlier and earlier.snippets and earlier.last_line in lines:
        is_true = (view.passage(hit) == snippet.text for hit, snippet in earlier.snippets.items())
        if all(is_true):
            return earlier
    snippets: dict[Hit, Snippet] = {}
    for hit in hits:
        is_new = all(hit.file != other.file for other in snippets)
        if is_new and (text := view.passage(hit)):
            snippets[hit] = Snippet(hit.file.path, text)
        if len(snippets) == MAX_QUOTES:
            break
    return RetrievedSnippets(snippets, max(lines[-3:], key=len))

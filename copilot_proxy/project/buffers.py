"""Keeps one editor's unsaved text of indexed files in memory, to use in place of the disk's."""

from collections.abc import Mapping

from copilot_proxy.project.files import MAX_FILE_BYTES
from copilot_proxy.project.index import Index
from copilot_proxy.project.recognising import Match
from copilot_proxy.project.search import CursorText

# Saving a file changes its key, and so leaves its buffer behind.
Buffers = Mapping[Match, str]

NUM_KEPT = 16
# Editors send only so much of each side of the cursor. A side that is shorter than this is taken to
# be whole, and what seems to be missing of a side, if it is shorter than this, to be deleted.
SHORTEST_CUT = 500
EDGE_LENGTH = 160  # characters by which the edge of what was sent is found


def opened(buffers: Buffers, match: Match, index: Index) -> Buffers:
    if match.file is None or match in buffers:
        return buffers
    return {**buffers, match: index.text(match.file)}


def edited(buffers: Buffers, match: Match | None, place: CursorText) -> Buffers:
    """Return the buffers with the text that the editor sent written into its file's."""
    if match is None or match not in buffers:
        return buffers
    whole = whole_file(place, buffers[match])
    others = [(key, text) for key, text in buffers.items() if key != match][1 - NUM_KEPT :]
    return dict([*others, (match, (whole.prefix + whole.suffix)[:MAX_FILE_BYTES])])


def whole_file(place: CursorText, known: str) -> CursorText:
    """Extend what the editor sent with the known text above and below it, where that is certain."""
    prefix, suffix, start = place.prefix, place.suffix, 0
    if len(prefix) >= SHORTEST_CUT and (start := known.find(prefix[:EDGE_LENGTH])) >= SHORTEST_CUT:
        prefix = known[:start] + prefix
    if len(suffix) >= SHORTEST_CUT and (last := known.rfind(suffix[-EDGE_LENGTH:])) > start:
        below = known[last + EDGE_LENGTH :]
        suffix += below if len(below) >= SHORTEST_CUT else ""
    return place._replace(prefix=prefix, suffix=suffix)

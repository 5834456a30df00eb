"""Chooses passages of other open files for one file, and changes them as seldom as possible.

They lead the prompt, so each change makes the model read all of it again.
"""

from collections.abc import Mapping

from copilot_proxy.clients.lsp.open_files import ELSEWHERE
from copilot_proxy.clients.lsp.positions import Sides
from copilot_proxy.clients.lsp.relevance import Passage, rank

MAX_PASSAGES = 3
LINES_ABOVE, LINES_BELOW = 30, 10  # what passages are compared with
MAX_LENGTH = 8_000  # of either side, however long its lines
MAX_DRIFT = 40  # lines that the cursor may move before all are chosen afresh


class Neighbours:
    def __init__(self) -> None:
        self._passages: list[Passage] = []
        self._chosen_at = 0
        self._last_seen: object = None

    def choose(self, sides: Sides, files: Mapping[str, str]) -> list[Passage]:
        """Keep the passages within a line. On a new one, only the best can displace another."""
        line = sides.prefix.count("\n")
        seen = (line, list(files.items()))
        if seen == self._last_seen:
            return self._passages
        self._last_seen = seen

        best = _best(sides, files)
        kept = [p for p in self._passages if p.text in files.get(p.path, "")]
        if abs(line - self._chosen_at) > MAX_DRIFT or not kept:
            self._chosen_at = line
            kept = [p for p in kept if p in best]
        new = [p for p in best if p.path not in _paths(kept)]
        if len(kept) == MAX_PASSAGES and best and best[0] in new:
            kept = [p for p in kept if p.path in _paths(best)]
        self._passages = _own_folder_first(kept + new)
        return self._passages


def _best(sides: Sides, files: Mapping[str, str]) -> list[Passage]:
    above = sides.prefix[-MAX_LENGTH:].rsplit("\n", LINES_ABOVE)[-LINES_ABOVE:]
    below = sides.suffix[:MAX_LENGTH].split("\n", LINES_BELOW)[:LINES_BELOW]
    return _own_folder_first(rank("\n".join(above + below), files))


def _own_folder_first(passages: list[Passage]) -> list[Passage]:
    return sorted(passages, key=lambda passage: passage.path.startswith(ELSEWHERE))[:MAX_PASSAGES]


def _paths(passages: list[Passage]) -> set[str]:
    return {passage.path for passage in passages}

"""The passages of other files that go with one file, changed as seldom as possible.

They lead the prompt, so each change makes the model read all of it again.
"""

from collections.abc import Mapping
from itertools import islice

from copilot_proxy.access.secret_files import may_hold_secrets
from copilot_proxy.clients.lsp.positions import Sides, with_line_feeds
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
        """Within a line nothing changes. On a new one, only the best file can displace another."""
        line = sides.prefix.count("\n")
        seen = (line, list(files.items()))
        if seen == self._last_seen:
            return self._passages
        self._last_seen = seen

        best = _best(sides, files)
        kept = [p for p in self._passages if p.text in with_line_feeds(files.get(p.path, ""))]
        if abs(line - self._chosen_at) > MAX_DRIFT or not kept:
            self._chosen_at = line
            kept = [p for p in kept if p in best]
        new = [p for p in best if p.path not in _paths(kept)]
        if len(kept) == MAX_PASSAGES and best and best[0] in new:
            kept = [p for p in kept if p.path in _paths(best)]
        self._passages = (kept + new)[:MAX_PASSAGES]
        return self._passages


def _best(sides: Sides, files: Mapping[str, str]) -> list[Passage]:
    above = sides.prefix[-MAX_LENGTH:].rsplit("\n", LINES_ABOVE)[-LINES_ABOVE:]
    below = sides.suffix[:MAX_LENGTH].split("\n", LINES_BELOW)[:LINES_BELOW]
    ranked = rank("\n".join(above + below), files)
    safe = (p for p in ranked if not may_hold_secrets(p.path, files[p.path]))
    return list(islice(safe, MAX_PASSAGES))


def _paths(passages: list[Passage]) -> set[str]:
    return {passage.path for passage in passages}

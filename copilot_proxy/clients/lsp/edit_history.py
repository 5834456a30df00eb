"""Keeps the open files' earlier texts, one for each burst of typing, and the refused offers."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from lsprotocol import types
from rapidfuzz.distance import Prefix

MAX_SNAPSHOTS = 12
MAX_REFUSALS = 1024


class Snapshot(NamedTuple):
    uri: str
    text: str
    offer_id: str = ""  # if the burst that follows it is an accepted offer


class ShownOffer(NamedTuple):
    id: str
    uri: str
    result: str  # the file's text once it is accepted


class EditHistory:
    def __init__(self, *, is_told_of_refusals: bool) -> None:
        self.snapshots: deque[Snapshot] = deque(maxlen=MAX_SNAPSHOTS)  # oldest first
        self.refused: deque[str] = deque(maxlen=MAX_REFUSALS)
        self.shown: ShownOffer | None = None
        self._is_told_of_refusals = is_told_of_refusals
        self._texts: dict[str, str] = {}
        self._burst: tuple[str, range] | None = None  # where the last change was made

    def opened(self, uri: str, text: str) -> None:
        self._texts[uri] = text

    def closed(self, uri: str) -> None:
        self._texts.pop(uri, None)
        self.snapshots = deque((s for s in self.snapshots if s.uri != uri), MAX_SNAPSHOTS)
        self._burst = None

    def changed(
        self, uri: str, text: str, changes: Sequence[types.TextDocumentContentChangeEvent]
    ) -> str | None:
        """Return the id of the accepted offer that this change undoes, if any."""
        before = self._texts.get(uri, text)
        self._texts[uri] = text
        if text == before:
            return None
        shown, self.shown = self.shown, None
        if shown and (shown.uri, shown.result) == (uri, text):
            self.snapshots.append(Snapshot(uri, before, shown.id))
            self._burst = None
            return None
        if shown and not self._is_told_of_refusals:
            self.refused.append(shown.id)
        if self.snapshots and self.snapshots[-1][:2] == (uri, text):
            return self._undo()
        lines = _lines_changed(before, text, changes)
        if not (self._burst and self._burst[0] == uri and lines.start in self._burst[1]):
            self.snapshots.append(Snapshot(uri, before))
        self._burst = uri, lines
        return None

    def _undo(self) -> str | None:
        if offer_id := self.snapshots.pop().offer_id:
            self.refused.append(offer_id)
        self._burst = None
        return offer_id or None


def _lines_changed(
    before: str, after: str, changes: Sequence[types.TextDocumentContentChangeEvent]
) -> range:
    if isinstance(change := changes[-1], types.TextDocumentContentChangePartial):
        first, num_added = change.range.start.line, change.text.count("\n")
    else:
        first = after.count("\n", 0, Prefix.similarity(before, after))
        num_added = max(after.count("\n") - before.count("\n"), 0)
    return range(first, first + num_added + 1)

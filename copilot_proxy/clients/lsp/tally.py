"""Counts the characters that the user took from a suggestion, and then kept.

An editor says only that something was accepted. The document's changes say how much, and what
became of it.
"""

import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product, takewhile

from copilot_proxy.clients.lsp.protocol import Change
from copilot_proxy.clients.lsp.proxy import Event, Identity, Suggestion

WATCH_SECONDS = 300
MAX_SHOWN = 16
MAX_CHANGES = 4  # that may overtake the report of an acceptance
MAX_TYPED_AT_ONCE = 2  # an opening bracket, and the closer that the editor adds


@dataclass(slots=True)
class _Step:
    change: Change
    number: int
    is_taken: bool = False

    @property
    def is_too_long_for_a_key(self) -> bool:
        return len(_without_spaces(self.change.inserted)) > MAX_TYPED_AT_ONCE


@dataclass(slots=True)
class _Shown:
    uri: str
    suggestion: Suggestion
    first_step: int
    is_in_menu: bool

    def explains(self, step: _Step) -> bool:
        """Whether the step may be an acceptance. Editors indent a text anew as they insert it."""
        change, text = step.change, _without_spaces(self.suggestion.text)
        is_later = change.uri == self.uri and step.number >= self.first_step
        # Neovim sends a diff, which rotates a text that begins like what follows the cursor.
        is_part = _without_spaces(change.inserted) in text + text
        return is_later and is_part and change.num_added > 0

    def is_completed_by(self, change: Change) -> bool:
        text, inserted = _without_spaces(self.suggestion.text), _without_spaces(change.inserted)
        ends = text, text[: len(text) - self.suggestion.num_replaced]
        return len(inserted) > MAX_TYPED_AT_ONCE and any(end.endswith(inserted) for end in ends)


class _Take:
    """The text that one acceptance inserted, followed through later changes."""

    def __init__(self, identity: Identity, change: Change) -> None:
        self.identity, self.uri = identity, change.uri
        self.at = time.monotonic()
        self._change = change
        self._spans = [(change.start, change.start + len(change.inserted))]

    @property
    def num_kept(self) -> int:
        num_lost = len(self._change.inserted) - sum(end - start for start, end in self._spans)
        return max(self._change.num_added - num_lost, 0)

    def follow(self, change: Change) -> None:
        if change.uri != self.uri or not self._spans:
            return
        text, first, last = self._change.inserted, self._spans[0][0], self._spans[-1][1]
        cut, resume = change.start, change.start + len(change.removed)
        shift = len(change.inserted) - len(change.removed)
        is_rewritten = cut <= first and last <= resume and len(change.inserted) > 1
        if is_rewritten and text in change.inserted:  # by a redo or a formatter
            start = cut + change.inserted.index(text)
            self._spans = [(start, start + len(text))]
            return
        ahead = [(start, min(end, cut)) for start, end in self._spans]
        behind = [(max(start, resume) + shift, end + shift) for start, end in self._spans]
        place = first + shift if first > resume else min(first, cut)
        self._spans = [(a, b) for a, b in ahead + behind if a < b] or [(place, place)]

    def yield_to(self, change: Change) -> None:
        """Give up text that seemed to be restored, but was a new acceptance."""
        end = change.start + len(change.inserted)
        if change.uri == self.uri and all(change.start <= a and b <= end for a, b in self._spans):
            self._spans = []


class Tally:
    def __init__(self, report: Callable[[Event], None]) -> None:
        self._report = report
        self._shown: deque[_Shown] = deque(maxlen=MAX_SHOWN)
        self._steps: deque[_Step] = deque(maxlen=MAX_CHANGES)
        self._num_steps = 0
        self._takes: list[_Take] = []

    @property
    def may_have_taken_part(self) -> bool:
        """Whether the last change was an acceptance, or too long to have been one key."""
        last = self._steps[-1] if self._steps else None
        return bool(last and (last.is_taken or last.is_too_long_for_a_key))

    def shown(self, uri: str, suggestions: list[Suggestion], *, is_in_menu: bool = False) -> None:
        # The first is on the screen, so it must be the first to be tried.
        self._shown.extendleft(
            _Shown(uri, each, self._num_steps, is_in_menu) for each in reversed(suggestions)
        )
        self._report(Event("view", *suggestions[0].identity))

    def changed(self, change: Change) -> None:
        self._steps.append(_Step(change, self._num_steps))
        self._num_steps += 1
        # The parts of one suggestion go together, since each report is their sum.
        recent = {t.identity for t in self._takes if time.monotonic() - t.at < WATCH_SECONDS}
        self._takes = [take for take in self._takes if take.identity in recent]
        self._update(_Take.follow, change)
        # No editor tells of a choice from its menu.
        self._take(s for s in self._shown if s.is_in_menu and s.is_completed_by(change))

    def closed(self, uri: str) -> None:
        self._takes = [take for take in self._takes if take.uri != uri]

    def accepted(self, identity: Identity | None) -> None:
        """Count an acceptance. With no identity, it is a part of whichever suggestion fits."""
        named = (s for s in self._shown if identity in (None, s.suggestion.identity))
        if not self._take(named) and identity and not self._parts_of(identity):
            self._report(Event("select", *identity))  # it reports first, and inserts afterwards

    def _take(self, candidates: Iterable[_Shown]) -> bool:
        steps = takewhile(lambda step: not step.is_taken, reversed(self._steps))
        fits = [(step, shown) for step, shown in product(steps, candidates) if shown.explains(step)]
        if not fits:
            return False
        step, shown = max(fits, key=lambda fit: fit[0].is_too_long_for_a_key)  # the latest such
        step.is_taken = True
        self._update(_Take.yield_to, step.change)
        self._takes.append(take := _Take(shown.suggestion.identity, step.change))
        for later in self._steps:
            if later.number > step.number:
                take.follow(later.change)
        self._tell("select", take.identity)
        return True

    def _update(self, move: Callable[[_Take, Change], None], change: Change) -> None:
        for take in self._takes:
            num_kept = take.num_kept
            move(take, change)
            if take.num_kept != num_kept:
                self._tell("keep", take.identity)

    def _tell(self, kind: str, identity: Identity) -> None:
        self._report(Event(kind, *identity, sum(p.num_kept for p in self._parts_of(identity))))

    def _parts_of(self, identity: Identity) -> list[_Take]:
        return [take for take in self._takes if take.identity == identity]


def _without_spaces(text: str) -> str:
    return "".join(text.split())

"""Whose work goes next. This is bookkeeping alone: nothing here waits."""

import itertools
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from copilot_proxy.engines.base import Job
from copilot_proxy.engines.embedded.sequence import Sequence


@dataclass(frozen=True, slots=True, eq=False)
class Ticket:
    job: Job


class Turns:
    def __init__(self, max_waiting: int) -> None:
        self.capacity = 1
        self.waiting: list[Ticket] = []  # oldest first
        self.running: set[Ticket] = set()
        self._max_waiting = max_waiting
        self._clock = itertools.count(1)
        self._served_at: dict[str, int] = {}  # for each owner that has a job here

    def join(self, ticket: Ticket) -> None:
        self.waiting.append(ticket)

    def leave(self, ticket: Ticket) -> None:
        if ticket in self.running:
            self.running.remove(ticket)
        elif ticket in self.waiting:
            self.waiting.remove(ticket)
        owner = ticket.job.owner
        if all(other.job.owner != owner for other in (*self.running, *self.waiting)):
            self._served_at.pop(owner, None)

    def start_next(self) -> Ticket | None:
        ticket = self._next_real() if any(map(_is_real, self.waiting)) else self._next_background()
        if ticket:
            self.waiting.remove(ticket)
            self.running.add(ticket)
            if _is_real(ticket):
                self._served_at[ticket.job.owner] = next(self._clock)
        return ticket

    def turn_away(self) -> Ticket | None:
        """From a line that is too long: background work, or the newest job of the greediest."""
        if len(self.waiting) <= self._max_waiting:
            return None
        owners = Counter(ticket.job.owner for ticket in self.waiting)
        editors = Counter(map(_editor, self.waiting))
        ticket = max(
            reversed(self.waiting),
            key=lambda t: (t.job.is_background, owners[t.job.owner], editors[_editor(t)]),
        )
        self.waiting.remove(ticket)
        return ticket

    def _next_real(self) -> Ticket | None:
        # Background jobs give way to a real one, so the places that they hold count as free.
        running = list(filter(_is_real, self.running))
        num_free = self.capacity - len(running)
        if num_free <= 0:
            return None
        owners = Counter(ticket.job.owner for ticket in running)
        editors = Counter(map(_editor, running))
        ticket = min(
            filter(_is_real, self.waiting),
            key=lambda t: (
                owners[t.job.owner],
                self._served_at.get(t.job.owner, 0),
                editors[_editor(t)],
            ),
        )
        # A running job cannot be set aside, so room is kept for keys that have yet to ask: one key
        # gets about two thirds of the places, and the last goes only to a key that has none.
        leaves_room = owners[ticket.job.owner] <= 2 * (num_free - 1)
        is_keyless = not ticket.job.owner
        return ticket if leaves_room or is_keyless else None

    def _next_background(self) -> Ticket | None:
        return self.waiting[0] if self.waiting and len(self.running) < self.capacity else None


def _is_real(ticket: Ticket) -> bool:
    return not ticket.job.is_background


def _editor(ticket: Ticket) -> tuple[str, str]:
    return ticket.job.owner, ticket.job.affinity


# Work is counted in tokens of prompt.
STEP_WORK = 4  # what a pass costs besides its tokens
HALF_LIFE = 4096  # of anyone's work, after which an owner's use counts half
SLACK = 256  # owners who have used about the same share each batch


class Shares:
    """A batch is only as quick as all its work, so heavy users sit out while light ones run."""

    def __init__(self) -> None:
        self._use: dict[str, float] = {}

    def choose(self, sequences: Collection[Sequence]) -> list[Sequence]:
        running = [s for s in sequences if not s.job.is_background] or sequences
        counts = Counter(sequence.job.owner for sequence in running)
        weights = {owner: self._use.get(owner, 0) * count for owner, count in counts.items()}
        limit = 2 * min(weights.values(), default=0) + SLACK
        return [sequence for sequence in running if weights[sequence.job.owner] <= limit]

    def charge(self, sequence: Sequence, num_tokens: int) -> None:
        if sequence.job.is_background:
            return
        owner, work = sequence.job.owner, STEP_WORK + num_tokens
        decay = 0.5 ** (work / HALF_LIFE)
        self._use = {other: use * decay for other, use in self._use.items() if use >= 1}
        self._use[owner] = self._use.get(owner, 0) + work

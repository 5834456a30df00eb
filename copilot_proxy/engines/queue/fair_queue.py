"""A bounded queue in front of any engine.

Real jobs are served in turn by owner. Background jobs take the places that are free, and are
preempted only for what a more urgent job needs: their place, their editor's KV cache, or the cores.
"""

import asyncio
import itertools
import sys
import time
from collections import Counter
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from typing import TypeVar

from copilot_proxy.engines.base import Engine, Event, Finish, Job, Model, PromptRead, Token
from copilot_proxy.engines.interruption import next_unless
from copilot_proxy.engines.resuming import resume
from copilot_proxy.errors import Busy

T = TypeVar("T")

URGENT_SECONDS = 0.75  # a job that decodes for longer is no keystroke's
PATIENCE_SECONDS = 5.0  # a busy server may never fall quiet, and speculation must be answered


@dataclass(eq=False)
class Ticket:
    job: Job
    may_run: asyncio.Future[bool] = field(default_factory=asyncio.Future)  # False: turned away
    preempted: asyncio.Future[None] = field(default_factory=asyncio.Future)
    is_urgent: bool = True
    timer: asyncio.TimerHandle | None = None  # ends its urgency

    @property
    def editor(self) -> tuple[str, str]:
        return self.job.owner, self.job.affinity

    @property
    def priority(self) -> int:
        """The rank: 2 for a real job, 1 for a speculative one, 0 for one that only prefills."""
        return min(self.job.max_new_tokens, 1) if self.job.is_background else 2


class FairQueue:
    def __init__(
        self,
        engine: Engine,
        *,
        max_waiting: int = sys.maxsize,
        max_running: int | None = None,
        if_unknown: int = sys.maxsize,
    ) -> None:
        """It runs `max_running` jobs at once, or as many as the engine says, or `if_unknown`."""
        self._engine = engine
        self._max_waiting, self._max_running = max_waiting, max_running
        self._if_unknown = if_unknown
        self._capacity, self._is_compute_bound = 1, False
        self._waiting: list[Ticket] = []  # the oldest first, as in the next
        self._running: list[Ticket] = []
        self._clock = itertools.count(1)
        self._served_at: dict[str, int] = {}  # for each owner that has a job here

    @property
    def num_running(self) -> int:
        return len(self._running)

    @property
    def num_waiting(self) -> int:
        return len(self._waiting)

    async def describe(self) -> Model:
        model = await self._engine.describe()
        self._capacity = self._max_running or model.max_parallel_jobs or self._if_unknown
        self._is_compute_bound = model.is_compute_bound
        if self._capacity == model.max_parallel_jobs:
            return model
        return replace(model, max_parallel_jobs=self._capacity)

    async def check_health(self) -> None:
        await self._engine.check_health()

    async def close(self) -> None:
        await self._engine.close()

    async def generate(self, job: Job) -> AsyncGenerator[Event, None]:
        """A preempted job is cancelled, and later resumed from the token that it had reached."""
        model = await self.describe()  # the capacity changes as replicas come and go
        joined_at, has_begun = time.perf_counter(), False
        tokens: list[Token] = []
        rest: Job | None = job
        while rest:
            ticket = Ticket(rest)
            try:
                has_waited = await self._wait_for_turn(ticket, joined_at + PATIENCE_SECONDS)
                waited = time.perf_counter() - joined_at if has_waited else 0.0
                async with aclosing(self._engine.generate(ticket.job)) as events:
                    while event := await _unless_preempted(events, ticket):
                        ticket.timer = ticket.timer or asyncio.get_running_loop().call_later(
                            URGENT_SECONDS, self._end_urgency, ticket
                        )
                        if not isinstance(event, PromptRead):
                            if waited and not has_begun:
                                yield PromptRead(0, queue_seconds=waited)
                            tokens += [event] if isinstance(event, Token) else []
                            yield event
                        elif not has_begun:
                            yield replace(event, queue_seconds=event.queue_seconds + waited)
                        if isinstance(event, Finish):
                            return
                        has_begun = True
            finally:
                self._leave(ticket)
            if not ticket.preempted.done():
                return
            rest = resume(job, tokens, model.tokenizer, model.context_length)
        yield Finish("length")

    async def _wait_for_turn(self, ticket: Ticket, patient_until: float) -> bool:
        """Wait until the job may run, and return whether it had to wait."""
        self._waiting.append(ticket)
        self._dispatch()
        has_waited = not ticket.may_run.done()
        if has_waited and ticket.job.is_background and ticket.job.max_new_tokens:
            await asyncio.wait([ticket.may_run], timeout=patient_until - time.perf_counter())
            ticket.job = replace(ticket.job, is_background=ticket.may_run.done())
            self._dispatch()
        if not await ticket.may_run:
            raise Busy("The server is busy: its queue is full.")
        return has_waited

    def _leave(self, ticket: Ticket) -> None:
        if ticket.timer:
            ticket.timer.cancel()
        for line in self._waiting, self._running:
            if ticket in line:
                line.remove(ticket)
        owner = ticket.job.owner
        if all(other.job.owner != owner for other in (*self._running, *self._waiting)):
            self._served_at.pop(owner, None)
        self._dispatch()

    def _dispatch(self) -> None:
        while ticket := self._next_real() or self._next_background():
            if in_the_way := self._in_the_way_of(ticket):
                # They must have let go of their caches before this job looks for one.
                for other in in_the_way:
                    _settle(other.preempted, None)
                break
            self._start(ticket)
        num_leaving = sum(ticket.preempted.done() for ticket in self._running)
        while len(self._waiting) - num_leaving > self._max_waiting:
            ticket = self._most_dispensable()
            self._waiting.remove(ticket)
            _settle(ticket.may_run, False)

    def _start(self, ticket: Ticket) -> None:
        self._waiting.remove(ticket)
        self._running.append(ticket)
        if not ticket.job.is_background:
            self._served_at[ticket.job.owner] = next(self._clock)
        _settle(ticket.may_run, True)

    def _end_urgency(self, ticket: Ticket) -> None:
        ticket.is_urgent = False
        self._dispatch()

    def _next_real(self) -> Ticket | None:
        # Background jobs give way to a real one, so the places that they hold count as free.
        running = [ticket for ticket in self._running if not ticket.job.is_background]
        waiting = [ticket for ticket in self._waiting if not ticket.job.is_background]
        num_free = self._capacity - len(running)
        if num_free <= 0 or not waiting:
            return None
        owners = Counter(ticket.job.owner for ticket in running)
        editors = Counter(ticket.editor for ticket in running)
        ticket = min(
            waiting,
            key=lambda t: (
                owners[t.job.owner],
                self._served_at.get(t.job.owner, 0),
                editors[t.editor],
            ),
        )
        # A real job is never set aside, so room is kept for keys that have yet to ask: one key
        # gets about two thirds of the places, and the last goes only to a key that has none.
        leaves_room = owners[ticket.job.owner] <= 2 * (num_free - 1)
        is_keyless = not ticket.job.owner
        return ticket if leaves_room or is_keyless else None

    def _next_background(self) -> Ticket | None:
        def has_room(ticket: Ticket) -> bool:
            peers = [other for other in self._running if other.priority >= ticket.priority]
            is_held_up = any(self._must_give_way(ticket, other) for other in peers)
            return len(peers) < self._capacity and not is_held_up

        ready = (t for t in self._waiting if t.job.is_background and has_room(t))
        return max(ready, key=lambda ticket: ticket.priority, default=None)

    def _must_give_way(self, ticket: Ticket, other: Ticket) -> bool:
        is_rival = self._is_compute_bound or ticket.editor == other.editor
        return other.is_urgent and other.priority > ticket.priority and is_rival

    def _in_the_way_of(self, ticket: Ticket) -> list[Ticket]:
        rivals = [other for other in self._running if self._must_give_way(other, ticket)]
        if rivals or len(self._running) < self._capacity:
            return rivals
        return [min(reversed(self._running), key=lambda t: (not t.preempted.done(), t.priority))]

    def _most_dispensable(self) -> Ticket:
        """Choose the job to drop: background work, then the newest of the key with most waiting."""
        owners = Counter(ticket.job.owner for ticket in self._waiting)
        editors = Counter(ticket.editor for ticket in self._waiting)
        return max(
            reversed(self._waiting),
            key=lambda t: (t.job.is_background, owners[t.job.owner], editors[t.editor]),
        )


async def _unless_preempted(events: AsyncGenerator[Event, None], ticket: Ticket) -> Event | None:
    if not ticket.job.is_background:
        return await anext(events, None)
    return await next_unless(events, ticket.preempted)


def _settle(future: asyncio.Future[T], result: T) -> None:
    """Set the result, unless the future is done or its task was cancelled and is about to leave."""
    if not future.done():
        future.set_result(result)

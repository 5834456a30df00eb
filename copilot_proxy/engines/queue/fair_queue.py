"""A bounded queue in front of any engine, served in turn by owner."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from copilot_proxy.engines.base import Engine, Event, Job, Model, PromptRead
from copilot_proxy.engines.queue.policy import Ticket, Turns
from copilot_proxy.errors import Busy


class FairQueue:
    def __init__(
        self, engine: Engine, *, max_waiting: int, max_running: int | None, if_unknown: int
    ) -> None:
        """It runs `max_running` jobs at once, or as many as the engine says, or `if_unknown`."""
        self._engine = engine
        self._max_running = max_running
        self._if_unknown = if_unknown
        self._turns = Turns(max_waiting)
        self._verdicts: dict[Ticket, asyncio.Future[bool]] = {}

    @property
    def num_running(self) -> int:
        return len(self._turns.running)

    @property
    def num_waiting(self) -> int:
        return len(self._turns.waiting)

    async def describe(self) -> Model:
        model = await self._engine.describe()
        capacity = self._max_running or model.max_parallel_jobs or self._if_unknown
        self._turns.capacity = capacity
        if capacity == model.max_parallel_jobs:
            return model
        return replace(model, max_parallel_jobs=capacity)

    async def check_health(self) -> None:
        await self._engine.check_health()

    async def generate(self, job: Job) -> AsyncGenerator[Event, None]:
        await self.describe()  # the capacity changes as replicas come and go
        ticket = Ticket(job)
        try:
            waited = await self._wait_for_turn(ticket)
            async with aclosing(self._engine.generate(job)) as events:
                async for event in events:
                    if waited and isinstance(event, PromptRead):
                        event = replace(event, queue_seconds=event.queue_seconds + waited)
                    elif waited:
                        yield PromptRead(0, queue_seconds=waited)
                    waited = 0.0
                    yield event
        finally:
            self._verdicts.pop(ticket, None)
            self._turns.leave(ticket)
            self._dispatch()

    async def close(self) -> None:
        await self._engine.close()

    async def _wait_for_turn(self, ticket: Ticket) -> float:
        verdict = self._verdicts[ticket] = asyncio.get_running_loop().create_future()
        self._turns.join(ticket)
        self._dispatch()
        joined_at = None if verdict.done() else time.perf_counter()
        if not await verdict:
            raise Busy("The server is busy: its queue is full.")
        return 0.0 if joined_at is None else time.perf_counter() - joined_at

    def _dispatch(self) -> None:
        for choose, may_run in (self._turns.start_next, True), (self._turns.turn_away, False):
            while ticket := choose():
                verdict = self._verdicts.pop(ticket)
                if not verdict.cancelled():  # else its task is about to give the place back
                    verdict.set_result(may_run)

"""What engines share whose model runs in another process, and may change without notice."""

import asyncio
import math
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Generic, Protocol, TypeVar

from copilot_proxy.engines.base import Event, Job, Model
from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.engines.watchdog import Watchdog
from copilot_proxy.errors import EngineFailure, EngineTimeout, EngineUnavailable, SetupError

# A server may come back with another model between two requests, and ids meant for the first would
# then give garbage with no error. So what it said is trusted for less time than a restart takes.
TRUST_SECONDS = 1.0
MAX_BUSY_SECONDS = 3.0  # one that answers not even a question for longer is loading, or gone

Description = TypeVar("Description")


class EngineBusy(EngineUnavailable):
    """The server is there, and turned one call away."""


class Runner(Protocol):
    def generate(self, job: Job) -> AsyncGenerator[Event, None]: ...
    async def close(self) -> None: ...


@dataclass(frozen=True, slots=True)
class Served(Generic[Description]):
    description: Description  # the server's own
    model: Model
    runner: Runner


class RemoteEngine(ABC, Generic[Description]):
    def __init__(self, address: str) -> None:
        self.address = address
        self.watchdog = Watchdog(address, self._run_trial)
        self._served: Served[Description] | None = None
        self._trusted_until = -math.inf
        self._has_been_away = False
        self._busy_since = math.inf
        self._refreshing: asyncio.Task[Served[Description]] | None = None

    @abstractmethod
    async def _look(
        self, known: Served[Description] | None, *, has_been_away: bool
    ) -> Served[Description]:
        """What the server runs now, which is `known` if nothing has changed."""

    async def describe(self, *, afresh: bool = False) -> Model:
        return (await (self._refreshed() if afresh else self._current())).model

    async def check_health(self) -> None:
        await self._refreshed()
        if self.watchdog.is_stalled:
            raise EngineUnavailable(self.watchdog.complaint)

    async def generate(self, job: Job) -> AsyncGenerator[Event, None]:
        served = await self._current()
        served.model.check(job)
        with self.watchdog.waiting():
            async with aclosing(self._run(job, served)) as events:
                async for event in events:
                    paused_at = time.monotonic()
                    yield event
                    # The job may have calls yet to make, and the server time for a restart.
                    if time.monotonic() - paused_at > TRUST_SECONDS:
                        (await self.describe()).check(job)

    async def close(self) -> None:
        self.watchdog.close()
        if self._refreshing is not None:
            self._refreshing.cancel()
        if self._served is not None:
            await self._served.runner.close()

    async def _run(self, job: Job, served: Served[Description]) -> AsyncGenerator[Event, None]:
        try:
            async with aclosing(served.runner.generate(job)) as events:
                async for event in events:
                    yield event
        except EngineFailure as failure:
            self._doubt(failure)
            raise

    async def _run_trial(self) -> None:
        try:
            if self._served is not None:
                async for _ in self._run(Job(prompt_ids=(0,), max_new_tokens=1), self._served):
                    pass
        except EngineTimeout:
            return
        except EngineFailure:
            pass  # a server that fails at once is not hanging
        self.watchdog.note_reply()

    async def _current(self) -> Served[Description]:
        if self._served is not None and time.monotonic() < self._trusted_until:
            return self._served
        return await self._refreshed()

    async def _refreshed(self) -> Served[Description]:
        """Everyone who asks meanwhile shares one look at the server, and none can cancel it."""
        if self._refreshing is None or self._refreshing.done():
            self._refreshing = asyncio.create_task(self._refresh())
            # They may all have left by the time that it fails, which asyncio would log as a bug.
            self._refreshing.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self._refreshing)

    async def _refresh(self) -> Served[Description]:
        try:
            with self.watchdog.waiting():
                self._served = await self._look(self._served, has_been_away=self._has_been_away)
        except EngineBusy as refusal:
            self._busy_since = min(self._busy_since, time.monotonic())
            if time.monotonic() - self._busy_since < MAX_BUSY_SECONDS:
                raise
            absence = EngineUnavailable(str(refusal), retry_after=refusal.retry_after)
            self._doubt(absence)
            raise absence from None
        except EngineFailure as failure:
            self._doubt(failure)
            raise
        self._trusted_until = time.monotonic() + TRUST_SECONDS
        self._has_been_away, self._busy_since = False, math.inf
        return self._served

    def _doubt(self, failure: EngineFailure) -> None:
        if not isinstance(failure, EngineBusy):
            self._trusted_until = -math.inf
            self._has_been_away |= isinstance(failure, EngineUnavailable)


def fitted(tokenizer: Tokenizer, num_rows: int | None) -> Tokenizer:
    """Refuse a tokenizer that is too large for the model, and cover the model's spare rows."""
    num_tokens = len(tokenizer.pieces)
    if num_tokens > (num_rows := num_rows or num_tokens):
        raise SetupError(f"it has {num_rows} tokens, but the tokenizer has {num_tokens}")
    return replace(tokenizer, pieces=[*tokenizer.pieces, *[b""] * (num_rows - num_tokens)])


def cache_salt(owner: str) -> bytes:
    """Tells a server's cache one owner from another, without naming either."""
    return blake2b(owner.encode(), digest_size=16, person=b"cache salt").digest()

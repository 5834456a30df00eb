"""The base of engines whose model runs in another process, and may change without notice."""

import asyncio
import math
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace
from hashlib import blake2b
from typing import Generic, NamedTuple, Protocol, TypeVar

from copilot_proxy.engines.base import Event, Job, Model, Score, Token
from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.engines.watchdog import Watchdog
from copilot_proxy.errors import EngineFailure, EngineTimeout, EngineUnavailable, SetupError

# A server may come back with another model between two requests, and ids meant for the first would
# then give garbage with no error. So what it said is trusted for less time than a restart takes.
TRUST_SECONDS = 1.0
MAX_BUSY_SECONDS = 3.0  # one that answers not even a question for longer is loading, or gone
CONTROL_SECONDS = 5.0  # the timeout of a question that needs no work of the model
LOST = "stopped or restarted during the request"


class EngineBusy(EngineUnavailable):
    """The server is up, but refused one call for lack of room."""


class RemoteConnection:
    """The base of each protocol's connection, which turns its failures into our own errors."""

    title = "The server"

    def __init__(self, address: str, stall_seconds: float = 60.0) -> None:
        self.address = address
        self.stall_seconds = stall_seconds  # the longest silence during a job
        self.on_reply: Callable[[], None] = lambda: None  # called for each response of the model

    def message(self, state: str) -> str:
        return f"{self.title} at {self.address} {state}"

    def unavailable(self, state: str) -> EngineUnavailable:
        return EngineUnavailable(self.message(state))

    def stalled(self) -> EngineTimeout:
        return EngineTimeout(self.message(f"sent nothing for {self.stall_seconds:g} s"))

    async def close(self) -> None:
        """Close the sockets, if there are any."""


ConnectionT = TypeVar("ConnectionT", bound=RemoteConnection)


class Runner(Protocol):
    def generate(self, job: Job) -> AsyncGenerator[Event, None]: ...

    async def close(self) -> None:
        """End the calls that no job owns."""
        return  # most runners have none


class Served(NamedTuple):
    description: object  # the server's own, which shows when the model has changed
    model: Model
    runner: Runner


class RemoteEngine(ABC, Generic[ConnectionT]):
    def __init__(
        self,
        connection: ConnectionT,
        model_name: str | None = None,
        tokenizer: Tokenizer | None = None,
        context_length: int | None = None,
    ) -> None:
        """Does not contact the server. What is not given here is asked of it later."""
        self.address = connection.address
        self.watchdog = Watchdog(self.address, self._run_trial)
        connection.on_reply = self.watchdog.note_reply
        self._connection = connection
        self._model_name = model_name
        self._tokenizer = tokenizer
        self._context_length = context_length
        self._served: Served | None = None
        self._trusted_until = -math.inf
        self._has_been_away = False
        self._busy_since = math.inf
        self._refreshing: asyncio.Task[Served] | None = None

    @abstractmethod
    async def _look(self, known: Served | None, *, has_been_away: bool) -> Served:
        """Ask the server what it runs now. Return `known` if nothing has changed."""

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
        await self._connection.close()

    async def _run(self, job: Job, served: Served) -> AsyncGenerator[Event, None]:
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

    async def _current(self) -> Served:
        if self._served is not None and time.monotonic() < self._trusted_until:
            return self._served
        return await self._refreshed()

    async def _refreshed(self) -> Served:
        """Ask the server afresh. Concurrent callers share one request, and none can cancel it."""
        if self._refreshing is None or self._refreshing.done():
            self._refreshing = asyncio.create_task(self._refresh())
            # They may all have left by the time that it fails, which asyncio would log as a bug.
            self._refreshing.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self._refreshing)

    async def _refresh(self) -> Served:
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
    """Pad the tokenizer to the model's vocabulary size, or refuse one that is too large."""
    num_tokens = len(tokenizer.pieces)
    if num_tokens > (num_rows := num_rows or num_tokens):
        raise SetupError(f"it has {num_rows} tokens, but the tokenizer has {num_tokens}")
    return replace(tokenizer, pieces=[*tokenizer.pieces, *[b""] * (num_rows - num_tokens)])


def cache_salt(owner: str) -> bytes:
    """Hash the owner, so that a server can keep caches apart without learning names."""
    return blake2b(owner.encode(), digest_size=16, person=b"cache salt").digest()


def token_of(id_: int, tokenizer: Tokenizer, score: Score | None = None) -> Token:
    # A model may have more rows than its tokenizer has tokens, and not say so.
    return Token(tokenizer.pieces[id_] if id_ < len(tokenizer.pieces) else b"", id_, score)


def editor_of(job: Job) -> tuple[str, str]:
    return job.owner, job.affinity

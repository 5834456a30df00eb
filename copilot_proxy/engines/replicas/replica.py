"""Tracks one server of a pool: what it was last seen to serve, and who is using it."""

import logging
import math
import time
from collections import Counter
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from typing import Any, NamedTuple

from copilot_proxy.engines.base import Abilities, Event, Job, Model
from copilot_proxy.engines.remote import EngineBusy, RemoteEngine, editor_of
from copilot_proxy.errors import EngineFailure, EngineTimeout, EngineUnavailable

logger = logging.getLogger(__name__)

EditorId = tuple[str, str]


class ReplicaIdentity(NamedTuple):
    """What replicas must agree on, since a job is planned before one of them is chosen."""

    name: str
    tokenizer: int
    context: int
    abilities: Abilities


class Replica:
    def __init__(self, address: str, engine: RemoteEngine[Any]) -> None:
        self.address = address
        self.engine = engine
        self.model: Model | None = None  # the last one seen
        self.identity: ReplicaIdentity | None = None  # None while it is down
        self.heard_at = -math.inf
        self.jobs: Counter[EditorId] = Counter()  # those that someone waits for
        self._failure: EngineFailure | None = None  # why it is down, or was too busy to look at

    @property
    def load(self) -> int:
        return self.jobs.total()

    @property
    def capacity(self) -> int | None:
        return self.model.max_parallel_jobs if self.model else None

    @property
    def is_silent(self) -> bool:
        return self.engine.watchdog.is_silent

    @property
    def is_stalled(self) -> bool:
        return self.engine.watchdog.is_stalled

    @property
    def trouble(self) -> str | None:
        """The reason why it would not serve a job now, if there is one."""
        if self._failure:
            return str(self._failure)
        return self.engine.watchdog.complaint if self.is_stalled else None

    async def look(self, *, afresh: bool = False) -> None:
        """Bring `identity` up to date. That costs nothing while the engine trusts what it knows."""
        try:
            model = await self.engine.describe(afresh=afresh)
        except EngineFailure as failure:
            self._note(failure)
            self._failure = failure
        else:
            if self._failure and self.identity is None:
                logger.warning("The replica at %s is back.", self.address)
            self.model, self.identity = model, identity_of(model)
            self._failure, self.heard_at = None, time.monotonic()

    async def generate(
        self, job: Job, identity: ReplicaIdentity | None, *, afresh: bool
    ) -> AsyncGenerator[Event, None]:
        """Run the job. Raise EngineBusy also if the server is found dead or changed before that."""
        await self.look(afresh=afresh)
        if self._failure or self.identity != identity:
            raise EngineBusy(self.trouble or f"The replica at {self.address} has another model")
        try:
            async with aclosing(self.engine.generate(job)) as events:
                async for event in events:
                    yield event
        except (EngineUnavailable, EngineTimeout) as failure:
            self._note(failure)
            raise

    @contextmanager
    def running(self, job: Job) -> Iterator[None]:
        share = Counter({editor_of(job): int(not job.is_background)})
        self.jobs += share
        try:
            yield
        finally:
            self.jobs -= share

    def _note(self, failure: EngineFailure) -> None:
        if isinstance(failure, EngineBusy) and self.identity:
            return  # busy is not down
        if self.identity or not self._failure:
            logger.warning("Skipping the replica at %s: %s", self.address, failure)
        self.identity, self._failure = None, failure


def identity_of(model: Model) -> ReplicaIdentity:
    return ReplicaIdentity(*model.identity, model.context_length, model.abilities)


def difference(own: ReplicaIdentity, others: ReplicaIdentity) -> str:
    if own.name != others.name:
        return f"it serves {own.name}, and the others serve {others.name}"
    if own.context != others.context:
        return f"its context is {own.context} tokens, not {others.context}. --context sets one"
    if own.tokenizer != others.tokenizer:
        return "its tokenizer is not the others'"
    return "it does not take the same options as the others. Is it another release?"

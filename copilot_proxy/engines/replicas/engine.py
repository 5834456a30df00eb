"""Runs a job on a pool of replicas, and moves it when its replica fails or stalls."""

import asyncio
import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from copilot_proxy.engines import watchdog
from copilot_proxy.engines.base import Event, Finish, Job, Model, PromptRead, Token
from copilot_proxy.engines.interruption import next_unless
from copilot_proxy.engines.remote import TRUST_SECONDS, EngineBusy, RemoteEngine
from copilot_proxy.engines.replicas.replica import Replica
from copilot_proxy.engines.replicas.roster import Roster
from copilot_proxy.engines.replicas.routing import Router
from copilot_proxy.engines.resuming import resume
from copilot_proxy.errors import EngineFailure


class Replicas:
    def __init__(self, engines: Mapping[str, RemoteEngine[Any]]) -> None:
        """The engines are keyed by their servers' addresses."""
        self._roster = Roster([Replica(address, engine) for address, engine in engines.items()])
        self._router = Router()

    async def describe(self) -> Model:
        await self._roster.hear_from_one(since=time.monotonic() - TRUST_SECONDS)
        if not (serving := self._roster.in_service()) or self._roster.model is None:
            raise self._roster.unavailable()
        limits = [replica.capacity or 0 for replica in serving]
        total = sum(limits) if all(limits) else None
        # Each replica has its own cores.
        return replace(self._roster.model, max_parallel_jobs=total, is_compute_bound=False)

    async def check_health(self) -> None:
        await self._roster.hear_from_one(since=time.monotonic())
        if all(replica.trouble for replica in self._roster.in_service()):
            raise self._roster.unavailable()

    async def generate(self, job: Job) -> AsyncGenerator[Event, None]:
        """Run the job. If it leaves a replica, it resumes from the token that it had reached."""
        model = await self.describe()
        model.check(job)
        attempts, has_begun = _Attempts(self._roster, self._router), False
        rest: Job | None = job
        while rest:
            replica = await attempts.choose(rest)
            tokens: list[Token] = []
            try:
                async with aclosing(attempts.run(rest, replica)) as events:
                    async for event in events:
                        tokens += [event] if isinstance(event, Token) else []
                        if not (has_begun and isinstance(event, PromptRead)):
                            yield event
                        has_begun = True
                return
            except EngineFailure as failure:
                attempts.note(failure)
            rest = resume(rest, tokens, model.tokenizer, model.context_length)
        yield Finish("length")

    async def close(self) -> None:
        await self._roster.close()


class _Attempts:
    """One job's attempts, which skip busy or stalled replicas and survive one failure."""

    def __init__(self, roster: Roster, router: Router) -> None:
        self._roster, self._router = roster, router
        self._identity = roster.identity
        self._tried: set[Replica] = set()
        self._failure: EngineFailure | None = None
        self._is_retry = False

    async def choose(self, job: Job) -> Replica:
        """Choose a replica that has not been tried, or raise the last failure if none is left."""
        if not self._untried:
            await self._roster.wait_for_newcomers()
        if not (untried := self._untried):
            raise self._failure or self._roster.unavailable()
        serving = self._roster.serving(self._identity)
        # One that seems stalled may only be slow, which is better than none.
        candidates = [replica for replica in untried if not replica.is_stalled] or untried
        if any(replica.is_stalled for replica in serving):
            # Replicas often hang together, and a job that found out for itself would wait twice.
            candidates = [replica for replica in candidates if not replica.is_silent] or candidates
        replica = self._router.choose(job, serving, candidates)
        self._tried.add(replica)
        return replica

    async def run(self, job: Job, replica: Replica) -> AsyncGenerator[Event, None]:
        leaving = asyncio.create_task(self._wait_for_reason_to_leave(replica))
        events = replica.generate(job, self._identity, afresh=self._is_retry)
        try:
            with replica.running(job):
                async with aclosing(events):
                    while event := await next_unless(events, leaving):
                        yield event
                        if isinstance(event, Finish):
                            return
        finally:
            leaving.cancel()
        raise EngineBusy(replica.engine.watchdog.complaint)

    def note(self, failure: EngineFailure) -> None:
        """Record a failure. Raise a second one, since the job may be what crashes replicas."""
        if isinstance(failure, EngineBusy):
            self._failure = self._failure or failure
        elif self._is_retry:
            raise failure
        else:
            self._failure, self._is_retry = failure, True

    @property
    def _untried(self) -> list[Replica]:
        return [r for r in self._roster.serving(self._identity) if r not in self._tried]

    async def _wait_for_reason_to_leave(self, replica: Replica) -> None:
        while True:
            await asyncio.sleep(watchdog.TICK_SECONDS)
            if replica.is_stalled and not all(other.trouble for other in self._untried):
                return

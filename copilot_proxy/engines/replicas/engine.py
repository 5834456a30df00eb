"""The pool: which replicas are in service, and what happens to a job when one fails."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncGenerator, Collection, Mapping
from contextlib import aclosing
from dataclasses import replace

from copilot_proxy.engines.base import Engine, Event, Finish, Job, Model, PromptRead, Token
from copilot_proxy.engines.replicas.replica import Identity, Replica, difference
from copilot_proxy.engines.replicas.routing import Router
from copilot_proxy.engines.resuming import resume
from copilot_proxy.errors import EngineFailure, EngineTimeout, EngineUnavailable

logger = logging.getLogger(__name__)

PROBE_SECONDS, JOINING_SECONDS = 1.0, 3.0


class Replicas:
    def __init__(self, engines: Mapping[str, Engine]) -> None:
        """The engines are keyed by their servers' addresses."""
        self._replicas = [Replica(address, engine) for address, engine in engines.items()]
        self._router = Router()
        self._identity: Identity | None = None
        self._model: Model | None = None
        self._odd_ones: set[Replica] = set()
        self._probes: dict[Replica, asyncio.Task[None]] = {}
        self._watcher: asyncio.Task[None] | None = None

    async def describe(self) -> Model:
        return await self._find_model(afresh=False)

    async def check_health(self) -> None:
        await self._find_model(afresh=True)

    async def generate(self, job: Job) -> AsyncGenerator[Event, None]:
        """If its replica fails, the job goes on once on another, from the token that it reached."""
        model, identity = await self.describe(), self._identity
        tokens: list[Token] = []
        has_begun, failed, failure = False, None, None
        while replica := await self._choose(job, identity, failed):
            try:
                with replica.running(job):
                    async with aclosing(replica.engine.generate(job)) as events:
                        async for event in events:
                            if isinstance(event, Token):
                                tokens.append(event)
                            if not (has_begun and isinstance(event, PromptRead)):
                                yield event
                            has_begun = True
                return
            except EngineFailure as error:
                if isinstance(error, (EngineUnavailable, EngineTimeout)):
                    replica.set_down(error)
                if failed:
                    raise
                failed, failure = replica, error
            if (rest := resume(job, tokens, model.tokenizer, model.context_length)) is None:
                yield Finish("length")
                return
            job = rest
        raise failure or self._nobody()

    async def close(self) -> None:
        tasks = [*self._probes.values(), *filter(None, [self._watcher])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await asyncio.gather(*(replica.engine.close() for replica in self._replicas))

    async def _choose(
        self, job: Job, identity: Identity | None, failed: Replica | None
    ) -> Replica | None:
        """A replica that is found dead before it gets the job does not use up the one retry."""
        if failed and all(r.identity != identity for r in self._replicas if r is not failed):
            # Just after start-up, the others may still be loading their tokenizers.
            await asyncio.wait(self._probe(self._replicas), timeout=JOINING_SECONDS)
        while able := [r for r in self._replicas if r.identity == identity and r is not failed]:
            replica = self._router.choose(job, able)
            with replica.running(job):
                await replica.look(afresh=failed is not None)
            if replica.identity == identity:
                return replica
        return None

    async def _find_model(self, *, afresh: bool) -> Model:
        self._watcher = self._watcher or asyncio.create_task(self._watch())
        while serving := self._in_service():
            witness = max(serving, key=lambda replica: replica.heard_at)
            await witness.look(afresh=afresh)
            if witness in self._in_service():
                break
        else:
            # The first to answer need not be the model that most serve, so others get a moment.
            _, pending = await asyncio.wait(self._probe(self._replicas), timeout=PROBE_SECONDS)
            while pending and not self._in_service():
                _, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
        if not (serving := self._in_service()) or self._model is None:
            raise self._nobody()
        limits = [replica.capacity or 0 for replica in serving]
        total = sum(limits) if all(limits) else None
        if self._model.max_parallel_jobs != total:
            self._model = replace(self._model, max_parallel_jobs=total)
        return self._model

    def _in_service(self) -> list[Replica]:
        """The largest group that serves one model. In a tie, the model in service stays."""
        votes = Counter(replica.identity for replica in self._replicas if replica.identity)
        if not votes:
            return []
        winner = max(votes, key=lambda identity: (votes[identity], identity == self._identity))
        serving = [replica for replica in self._replicas if replica.identity == winner]
        if winner != self._identity:
            self._identity, model = winner, serving[0].model
            self._model = model and replace(model, is_compute_bound=False)  # each has its own cores
        odd_ones = {r for r in self._replicas if r.identity not in (None, winner)}
        for replica in odd_ones - self._odd_ones:
            reason = difference(replica.identity or winner, winner)
            logger.warning("Skipping the replica at %s: %s", replica.address, reason)
        self._odd_ones = odd_ones
        return serving

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(PROBE_SECONDS)
            serving = self._in_service()
            self._probe([replica for replica in self._replicas if replica not in serving])

    def _probe(self, replicas: Collection[Replica]) -> list[asyncio.Task[None]]:
        for replica in replicas:
            if replica not in self._probes or self._probes[replica].done():
                self._probes[replica] = asyncio.create_task(replica.look(afresh=True))
        return [self._probes[replica] for replica in replicas]

    def _nobody(self) -> EngineUnavailable:
        reasons = dict.fromkeys(str(r.failure) for r in self._replicas if r.failure)
        return EngineUnavailable(". ".join(["No replica can serve this request", *reasons]))

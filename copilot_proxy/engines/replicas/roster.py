"""Probes the replicas, and decides which of them are in service."""

import asyncio
import logging
from collections import Counter
from collections.abc import Collection, Sequence

from copilot_proxy.engines.base import Model
from copilot_proxy.engines.replicas.replica import Replica, ReplicaIdentity, difference
from copilot_proxy.errors import EngineUnavailable

logger = logging.getLogger(__name__)

PROBE_SECONDS, JOINING_SECONDS = 1.0, 3.0


class Roster:
    def __init__(self, replicas: Sequence[Replica]) -> None:
        self.identity: ReplicaIdentity | None = None  # of the model in service
        self.model: Model | None = None
        self._replicas = replicas
        self._odd_ones: set[Replica] = set()
        self._probes: dict[Replica, asyncio.Task[None]] = {}
        self._watcher: asyncio.Task[None] | None = None
        for replica in replicas:
            replica.engine.watchdog.on_silence = self._try_the_others

    def serving(self, identity: ReplicaIdentity | None) -> list[Replica]:
        return [replica for replica in self._replicas if replica.identity == identity]

    def in_service(self) -> list[Replica]:
        """Return the largest group that serves one model. In a tie, the model in service stays."""
        votes = Counter(replica.identity for replica in self._replicas if replica.identity)
        if not votes:
            return []
        winner = max(votes, key=lambda identity: (votes[identity], identity == self.identity))
        serving = self.serving(winner)
        if winner != self.identity:
            self.identity, self.model = winner, serving[0].model
        odd_ones = {r for r in self._replicas if r.identity not in (None, winner)}
        for replica in odd_ones - self._odd_ones:
            reason = difference(replica.identity or winner, winner)
            logger.warning("Skipping the replica at %s: %s", replica.address, reason)
        self._odd_ones = odd_ones
        return serving

    async def hear_from_one(self, *, since: float) -> None:
        """Probe all replicas, and return at the first answer, so a frozen one delays nobody."""
        self._watcher = self._watcher or asyncio.create_task(self._watch())

        def has_heard() -> bool:
            return any(replica.heard_at > since for replica in self.in_service())

        if has_heard():
            return
        pending = self._probe(self._replicas)
        if not self.in_service():
            # The first to answer need not be the model that most serve, so others get a moment.
            _, pending = await asyncio.wait(pending, timeout=PROBE_SECONDS)
        while pending and not has_heard():
            _, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)

    async def wait_for_newcomers(self) -> None:
        """Wait briefly for replicas never yet seen, which may still be loading tokenizers."""
        if newcomers := [replica for replica in self._replicas if replica.model is None]:
            await asyncio.wait(self._probe(newcomers), timeout=JOINING_SECONDS)

    def unavailable(self) -> EngineUnavailable:
        reasons = dict.fromkeys(replica.trouble for replica in self._replicas if replica.trouble)
        return EngineUnavailable(". ".join(["No replica can serve this request", *reasons]))

    async def close(self) -> None:
        tasks = [*self._probes.values(), *filter(None, [self._watcher])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await asyncio.gather(*(replica.engine.close() for replica in self._replicas))

    def _try_the_others(self) -> None:
        """Find out which replicas still work, before the jobs of a silent one need a new place."""
        for replica in self.in_service():
            if not replica.is_silent:
                replica.engine.watchdog.try_now()

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(PROBE_SECONDS)
            serving = self.in_service()
            self._probe([r for r in self._replicas if r not in serving or r.trouble])

    def _probe(self, replicas: Collection[Replica]) -> set[asyncio.Task[None]]:
        for replica in replicas:
            if replica not in self._probes or self._probes[replica].done():
                self._probes[replica] = asyncio.create_task(replica.look(afresh=True))
        return {self._probes[replica] for replica in replicas}

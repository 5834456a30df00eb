"""Routes a job to the replica that holds its editor's cache, unless that one is crowded."""

import time
from collections.abc import Collection, Sequence
from hashlib import blake2b

from copilot_proxy.engines.base import Job
from copilot_proxy.engines.remote import editor_of
from copilot_proxy.engines.replicas.replica import EditorId, Replica

USUAL_CAPACITY = 16  # jobs at once, for a server that does not say
MAX_IMBALANCE = 1.25
# After a pause this long, an editor has no warm cache to stay for.
STAY_SECONDS = 300.0
MAX_EDITORS = 10_000


class Router:
    def __init__(self) -> None:
        self._homes: dict[EditorId, tuple[Replica, float]] = {}  # least recently seen first

    def choose(
        self, job: Job, replicas: Sequence[Replica], candidates: Collection[Replica]
    ) -> Replica:
        """Choose a candidate. An editor keeps its home replica while that is among `replicas`."""
        editor, now = editor_of(job), time.monotonic()
        ranked = sorted(replicas, key=lambda replica: _rank(editor, replica))
        home, seen_at = self._homes.pop(editor, (ranked[0], now))
        if home not in replicas or now - seen_at > STAY_SECONDS:
            home = ranked[0]

        ranked = [replica for replica in ranked if replica in candidates]
        chosen = home if home in candidates else ranked[0]
        idlest = min(ranked, key=lambda replica: replica.load)
        if not job.is_background and _is_crowded(chosen, chosen.load, idlest):
            chosen = idlest
            # An editor that only crowds itself, by asking for many choices, keeps its home.
            if _is_crowded(home, home.load - home.jobs[editor], idlest):
                home = idlest

        # Kept even when the rank agrees, or a replica that comes back would take editors away
        # from their warm caches.
        self._homes[editor] = (home, now)
        if len(self._homes) > MAX_EDITORS:
            del self._homes[next(iter(self._homes))]
        return chosen


def _rank(editor: EditorId, replica: Replica) -> bytes:
    """Rank by rendezvous hashing: all proxies agree, and a lost replica moves only its editors."""
    return blake2b(repr((editor, replica.address)).encode(), digest_size=8).digest()


def _is_crowded(replica: Replica, load: int, idlest: Replica) -> bool:
    """Tell whether to move. That costs a whole prefill, so it takes a queue and a clear gain."""
    capacity = replica.capacity or USUAL_CAPACITY
    return load > capacity and load > MAX_IMBALANCE * idlest.load + 1

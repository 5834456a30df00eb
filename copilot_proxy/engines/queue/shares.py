"""Chooses whose jobs take part in an engine's next batch."""

from collections import Counter
from collections.abc import Collection
from typing import Protocol, TypeVar

from copilot_proxy.engines.base import Job

# Work is counted in tokens of prompt.
STEP_WORK = 4  # what a pass costs besides its tokens
HALF_LIFE = 4096  # of anyone's work, after which an owner's use counts half
SLACK = 256  # owners who have used about the same share each batch


class HasJob(Protocol):
    job: Job


Running = TypeVar("Running", bound=HasJob)


class Shares:
    """Tracks each owner's recent work. Heavy users skip batches, so that light ones run fast."""

    def __init__(self) -> None:
        self._use: dict[str, float] = {}

    def choose(self, running: Collection[Running]) -> list[Running]:
        """Choose the next batch's jobs. Background jobs always run, and make nobody skip it."""
        counts = Counter(each.job.owner for each in running if not each.job.is_background)
        weights = {owner: self._use.get(owner, 0) * count for owner, count in counts.items()}
        limit = 2 * min(weights.values(), default=0) + SLACK
        return [e for e in running if e.job.is_background or weights[e.job.owner] <= limit]

    def charge(self, job: Job, num_tokens: int) -> None:
        if job.is_background:
            return
        work = STEP_WORK + num_tokens
        decay = 0.5 ** (work / HALF_LIFE)
        self._use = {owner: use * decay for owner, use in self._use.items() if use >= 1}
        self._use[job.owner] = self._use.get(job.owner, 0) + work

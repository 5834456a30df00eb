"""Whose jobs take part in an engine's next batch."""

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
    """A batch is only as quick as all its work, so heavy users sit out while light ones run."""

    def __init__(self) -> None:
        self._use: dict[str, float] = {}

    def choose(self, running: Collection[Running]) -> list[Running]:
        """Background jobs make nobody sit out, and the queue has already found room for them."""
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

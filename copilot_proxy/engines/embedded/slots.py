"""What each KV slot holds, and which one a prompt should get."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from copilot_proxy.engines.base import Job
from copilot_proxy.engines.embedded.checkpoints import Checkpoints, with_checkpoint
from copilot_proxy.engines.embedded.llama import LlamaContext, State
from copilot_proxy.engines.embedded.sampling import Logits
from copilot_proxy.engines.tokenizers.base import TokenIds, shared_length


@dataclass(frozen=True, slots=True, eq=False)
class Swapped:
    owner: str | None
    ids: TokenIds
    state: State
    checkpoints: Checkpoints

    @property
    def num_bytes(self) -> int:
        return sum(state.nbytes for state in (self.state, *self.checkpoints.values()))


class SwapSpace:
    """Keeps the KV caches that lost their slot, in case the user returns to their file."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity  # in bytes
        self._swapped: list[Swapped] = []  # the oldest first

    def put(self, swapped: Swapped) -> None:
        self._swapped.append(swapped)
        while sum(item.num_bytes for item in self._swapped) > self.capacity:
            del self._swapped[0]

    def closest(self, owner: str | None, prompt: TokenIds) -> tuple[Swapped | None, int]:
        """Returns the owner's cache with the longest prefix of the prompt, and that length."""
        shared = {p: shared_length(p.ids, prompt) for p in self._swapped if p.owner == owner}
        return max(shared.items(), key=lambda item: item[1], default=(None, 0))

    def remove(self, swapped: Swapped) -> None:
        self._swapped.remove(swapped)


# About a line of code: quicker to prefill again than to copy, wait for, or keep a slot for.
FEW_TOKENS = 16
# Copying this many cached tokens takes less time than prefilling one.
COPIES_PER_PREFILL = 32
FEWEST_TOKENS_SWAPPED = 128
NUM_LOGITS_KEPT = 6


@dataclass(eq=False, slots=True)
class Slot:
    context: LlamaContext
    index: int
    ids: TokenIds
    owner: str | None = None
    # The KV cache holds no logits. With those of its prompt and its last few tokens, by length, a
    # keystroke that backs up over them needs no forward pass to get there again.
    logits: dict[int, Logits] = field(default_factory=dict)
    checkpoints: Checkpoints = field(default_factory=dict)
    prompt_length: int = 0
    is_worth_swapping: bool = False
    is_busy: bool = False
    last_used: int = 0

    def append(self, token_ids: TokenIds, logits: Sequence[Logits]) -> None:
        """Records decoded tokens, and the logits that follow each of the last ones."""
        self.ids = np.concatenate((self.ids, token_ids))
        for length, row in enumerate(logits, len(self.ids) - len(logits) + 1):
            self.logits[length] = row.copy()
        if self.context.is_recurrent and len(self.ids) <= self.prompt_length:
            state = self.context.save(self.index, is_checkpoint=True)
            self.checkpoints = with_checkpoint(self.checkpoints, len(self.ids), state)

    def drop_old_logits(self) -> None:
        while len(self.logits) > NUM_LOGITS_KEPT:
            del self.logits[min(self.logits.keys() - {self.prompt_length})]

    def truncate(self, length: int) -> None:
        """Cuts the cache to `length` tokens, or to the last checkpoint before that if it must.

        It also drops what an aborted pass had added.
        """
        self.checkpoints = {end: state for end, state in self.checkpoints.items() if end <= length}
        if not self.context.truncate(self.index, length):
            if length := max(self.checkpoints, default=0):
                self.context.rewind(self.index, length, self.checkpoints[length])
            else:
                self.context.truncate(self.index, 0)
        self.ids = self.ids[:length]
        self.logits = {end: row for end, row in self.logits.items() if end <= len(self.ids)}

    def save(self) -> Swapped:
        return Swapped(self.owner, self.ids, self.context.save(self.index), self.checkpoints)

    def restore(self, saved: Swapped) -> None:
        self.context.restore(self.index, saved.state)
        self.ids, self.checkpoints, self.logits = saved.ids, saved.checkpoints, {}

    def num_reusable(self, ids: TokenIds) -> int:
        """Counts the cached tokens of `ids`. The last counts only if its logits were kept."""
        shared = shared_length(self.ids, ids)
        return shared if len(ids) in self.logits else min(shared, len(ids) - 1)

    def num_lost(self, num_kept: int) -> int:
        """Counts the prompt tokens that truncating would drop. Generated ones are cheap to lose."""
        return min(self.prompt_length, len(self.ids)) - num_kept


class Slots:
    def __init__(self, context: LlamaContext, count: int, swap: SwapSpace) -> None:
        self._context = context
        self._slots = [Slot(context, index, np.empty(0, np.int32)) for index in range(count)]
        self._swap = swap
        self._clock = itertools.count(1)

    @property
    def has_idle(self) -> bool:
        return not all(slot.is_busy for slot in self._slots)

    def acquire(self, job: Job, prompt: TokenIds) -> Slot:
        """Takes an idle slot, and fills it with the longest cached prefix of the prompt."""
        reusable = {
            slot: min(job.num_cacheable, slot.num_reusable(prompt))
            if slot.owner == job.owner
            else 0
            for slot in self._slots
        }
        target = self._choose_idle(reusable)
        num_kept = self._fill(target, reusable, job, prompt)
        if num_kept < len(prompt):
            target.truncate(num_kept)
        target.owner, target.is_worth_swapping = job.owner, job.keeps_cache
        target.prompt_length, target.is_busy = len(prompt), True
        return target

    def release(self, slot: Slot) -> None:
        slot.is_busy, slot.last_used = False, next(self._clock)

    def reset(self) -> None:
        """Forget everything: after a failure, what the caches hold is unknown."""
        for index, slot in enumerate(self._slots):
            self._context.truncate(index, 0)
            self._slots[index] = Slot(self._context, index, slot.ids[:0])

    def _choose_idle(self, reusable: dict[Slot, int]) -> Slot:
        idle = [slot for slot in self._slots if not slot.is_busy]
        closest = max(idle, key=reusable.__getitem__)
        # Whoever holds most slots gives one up, so that a script cannot evict a typist.
        held = Counter(slot.owner for slot in self._slots)
        spare = min(idle, key=lambda s: (s.owner is not None, -held[s.owner], s.last_used))
        num_lost = closest.num_lost(reusable[closest])
        # Two files that merely begin alike must not keep evicting each other.
        is_same_text = reusable[closest] > num_lost and (num_lost <= FEW_TOKENS or spare.ids.size)
        return closest if is_same_text else spare

    def _fill(self, target: Slot, reusable: dict[Slot, int], job: Job, prompt: TokenIds) -> int:
        """Copies in a longer prefix from another slot or from swap. Returns the cached length."""
        num_kept = reusable[target]
        source = max(self._slots, key=reusable.__getitem__)
        swapped, num_swapped = self._swap.closest(job.owner, prompt[:-1][: job.num_cacheable])

        def is_worth_copying(num_shared: int, ids: TokenIds) -> bool:
            return num_shared - num_kept > max(FEW_TOKENS, len(ids) // COPIES_PER_PREFILL)

        if (
            swapped
            and num_swapped > reusable[source]
            and is_worth_copying(num_swapped, swapped.ids)
        ):
            if 2 * num_swapped > len(swapped.ids):
                self._swap.remove(swapped)  # it lives on in the slot
            self._swap_out(target, num_kept)
            target.restore(swapped)
            return num_swapped
        self._swap_out(target, num_kept)
        is_same_prompt = reusable[source] == len(prompt) > num_kept
        if is_same_prompt or is_worth_copying(reusable[source], source.ids):
            target.restore(source.save())
            target.logits = dict(source.logits)
            return reusable[source]
        return num_kept

    def _swap_out(self, slot: Slot, num_kept: int) -> None:
        is_much_lost = slot.num_lost(num_kept) >= max(FEWEST_TOKENS_SWAPPED, num_kept)
        if self._swap.capacity and slot.is_worth_swapping and is_much_lost:
            slot.truncate(slot.prompt_length)  # a sliding window is saved only where it ends
            self._swap.put(slot.save())

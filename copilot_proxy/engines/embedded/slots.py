"""What each KV slot holds, and which one a prompt should get."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from copilot_proxy.engines.base import Job
from copilot_proxy.engines.embedded.llama import LlamaContext, State
from copilot_proxy.engines.embedded.sampling import Logits
from copilot_proxy.engines.tokenizers.base import TokenIds, shared_length


@dataclass(frozen=True, slots=True, eq=False)
class Swapped:
    owner: str | None
    ids: TokenIds
    state: State


class SwapSpace:
    """Caches that lost their slot, kept in memory in case their file is returned to."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity  # in bytes
        self._swapped: list[Swapped] = []  # the oldest first

    def put(self, swapped: Swapped) -> None:
        self._swapped.append(swapped)
        while sum(item.state.nbytes for item in self._swapped) > self.capacity:
            del self._swapped[0]

    def closest(self, owner: str | None, prompt: TokenIds) -> tuple[Swapped | None, int]:
        """The one that shares most with this prompt, and how much."""
        shared = {p: shared_length(p.ids, prompt) for p in self._swapped if p.owner == owner}
        return max(shared.items(), key=lambda item: item[1], default=(None, 0))

    def remove(self, swapped: Swapped) -> None:
        self._swapped.remove(swapped)


# About a line of code: quicker to read again than to copy, wait for, or keep a slot for.
FEW_TOKENS = 16
# Copying this many cached tokens takes less time than reading one.
COPIES_PER_READ = 32
FEWEST_TOKENS_SWAPPED = 128


@dataclass(eq=False, slots=True)
class Slot:
    index: int
    ids: TokenIds
    owner: str | None = None
    # The cache holds no logits. With those that followed its last prompt, the same prompt needs no
    # forward pass, and gets bit for bit the same first token.
    prompt_logits: Logits | None = None
    prompt_length: int = 0
    is_worth_swapping: bool = False
    is_busy: bool = False
    last_used: int = 0

    def append(self, token_ids: Sequence[int]) -> None:
        self.ids = np.concatenate((self.ids, token_ids), dtype=np.int32)

    def num_reusable(self, prompt: TokenIds) -> int:
        shared = shared_length(self.ids, prompt)
        has_logits = self.prompt_logits is not None and self.prompt_length == len(prompt)
        return shared if has_logits else min(shared, len(prompt) - 1)

    def num_lost(self, num_kept: int) -> int:
        """Of its prompt's tokens; an answer is cheap to lose."""
        return min(self.prompt_length, len(self.ids)) - num_kept


class Slots:
    def __init__(self, context: LlamaContext, count: int, swap: SwapSpace) -> None:
        self._context = context
        self._slots = [Slot(index, np.empty(0, np.int32)) for index in range(count)]
        self._swap = swap
        self._clock = itertools.count(1)

    @property
    def has_idle(self) -> bool:
        return not all(slot.is_busy for slot in self._slots)

    def acquire(self, job: Job, prompt: TokenIds) -> Slot:
        """An idle slot that holds as much of the prompt's start as any did, and nothing else."""
        # Scores need the logits that no cache keeps.
        owner = None if job.score_prompt else job.owner
        reusable = {s: s.num_reusable(prompt) if s.owner == owner else 0 for s in self._slots}
        target = self._choose_idle(reusable)
        num_kept = self._fill(target, reusable, owner, prompt)
        target.ids = prompt[: self._context.truncate(target.index, num_kept)]
        if len(target.ids) < len(prompt):
            target.prompt_logits = None
        target.owner, target.is_worth_swapping = job.owner, job.keeps_cache
        target.prompt_length, target.is_busy = len(prompt), True
        return target

    def release(self, slot: Slot) -> None:
        slot.is_busy, slot.last_used = False, next(self._clock)

    def drop_unrecorded(self, slot: Slot) -> None:
        """Forget what was decoded into a slot and not appended, as by an aborted pass."""
        slot.ids = slot.ids[: self._context.truncate(slot.index, len(slot.ids))]

    def reset(self) -> None:
        """Forget everything: after a failure, what the caches hold is unknown."""
        for index, slot in enumerate(self._slots):
            self._context.truncate(index, 0)
            self._slots[index] = Slot(index, slot.ids[:0])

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

    def _fill(
        self, target: Slot, reusable: dict[Slot, int], owner: str | None, prompt: TokenIds
    ) -> int:
        """Bring in a longer start from another slot or from swap. Returns the start's length."""
        num_kept = reusable[target]
        source = max(self._slots, key=reusable.__getitem__)
        swapped, num_swapped = self._swap.closest(owner, prompt[:-1])

        def is_worth_copying(num_shared: int, ids: TokenIds) -> bool:
            return num_shared - num_kept > max(FEW_TOKENS, len(ids) // COPIES_PER_READ)

        if (
            swapped
            and num_swapped > reusable[source]
            and is_worth_copying(num_swapped, swapped.ids)
        ):
            if 2 * num_swapped > len(swapped.ids):
                self._swap.remove(swapped)  # it lives on in the slot
            self._swap_out(target, num_kept)
            self._context.restore(target.index, swapped.state)
            return num_swapped
        self._swap_out(target, num_kept)
        is_same_prompt = reusable[source] == len(prompt) > num_kept
        if is_same_prompt or is_worth_copying(reusable[source], source.ids):
            self._context.restore(target.index, self._context.save(source.index))
            target.prompt_logits = source.prompt_logits
            return reusable[source]
        return num_kept

    def _swap_out(self, slot: Slot, num_kept: int) -> None:
        is_much_lost = slot.num_lost(num_kept) >= max(FEWEST_TOKENS_SWAPPED, num_kept)
        if self._swap.capacity and slot.is_worth_swapping and is_much_lost:
            self._swap.put(Swapped(slot.owner, slot.ids, self._context.save(slot.index)))

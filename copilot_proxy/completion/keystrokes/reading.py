"""What the engine has lately read for each editor, and how fast it reads."""

from collections.abc import Sequence
from statistics import median_high

import numpy as np

from copilot_proxy.engines.tokenizers.base import TokenIds, shared_length

NUM_PROMPTS_KEPT = 8
NUM_SPEEDS_KEPT = 16
FEWEST_TOKENS_TIMED = 128  # a shorter prompt's time is mostly the call's


class PromptsRead:
    """A guess at an editor's part of the engine's cache. A wrong one only costs time."""

    def __init__(self) -> None:
        self._prompts: tuple[TokenIds, ...] = ()  # replaced whole, as other threads look at it

    def add(self, prompt_ids: Sequence[int]) -> None:
        prompt = np.array(prompt_ids, np.int32)
        others = (old for old in self._prompts if 2 * shared_length(old, prompt) < len(old))
        self._prompts = (prompt, *others)[:NUM_PROMPTS_KEPT]

    def num_unread(self, prompt_ids: Sequence[int]) -> int:
        prompt = np.array(prompt_ids, np.int32)
        return len(prompt) - max((shared_length(old, prompt) for old in self._prompts), default=0)


class ReadingSpeed:
    """For engines that do not state their own."""

    def __init__(self) -> None:
        self._speeds: tuple[float, ...] = ()

    def add(self, num_tokens: int, seconds: float) -> None:
        if num_tokens >= FEWEST_TOKENS_TIMED and seconds > 0:
            self._speeds = (num_tokens / seconds, *self._speeds)[:NUM_SPEEDS_KEPT]

    @property
    def tokens_a_second(self) -> float | None:
        return median_high(self._speeds) if self._speeds else None

"""The estimate of how fast an engine prefills, by which prompts are sized."""

from collections import deque
from statistics import median

NUM_SAMPLES = 5
NOTABLE_CHANGE = 1.5  # windows are sized by the speed, and should not move with its noise


class PrefillSpeed:
    """Follows the median of the latest timings, but only when it has changed notably."""

    def __init__(self, fewest_tokens: int = 1, tokens_per_second: float | None = None) -> None:
        """A timing of less than `fewest_tokens` is ignored, as it is mostly the call's overhead."""
        self.tokens_per_second = tokens_per_second
        self._fewest_tokens = fewest_tokens
        self._samples: deque[float] = deque(maxlen=NUM_SAMPLES)

    def note(self, num_tokens: int, seconds: float) -> None:
        if num_tokens < self._fewest_tokens or seconds <= 0:
            return
        self._samples.append(num_tokens / seconds)
        speed, known = median(self._samples), self.tokens_per_second
        if known is None or not 1 / NOTABLE_CHANGE < speed / known < NOTABLE_CHANGE:
            self.tokens_per_second = speed

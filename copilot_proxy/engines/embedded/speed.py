"""How long this machine's forward passes take now."""

from collections import deque
from statistics import median

from copilot_proxy.engines.speed import NUM_SAMPLES, PrefillSpeed

FEWEST_TOKENS_TIMED = 32  # a shorter pass is bound by memory, and says little about prefill


class PassTimes:
    def __init__(self, prefill_speed: float | None = None) -> None:
        self.prefill = PrefillSpeed(FEWEST_TOKENS_TIMED, prefill_speed)
        self._step_seconds: deque[float] = deque(maxlen=NUM_SAMPLES)

    @property
    def token_cost(self) -> float:
        """The time that one more token adds to a pass, as a share of a pass of one token."""
        speed = self.prefill.tokens_per_second
        return 1 / (speed * median(self._step_seconds)) if speed and self._step_seconds else 1

    def note(self, num_tokens: int, seconds: float) -> None:
        self.prefill.note(num_tokens, seconds)
        if num_tokens == 1:
            self._step_seconds.append(seconds)

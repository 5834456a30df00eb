"""A latency budget, as numbers of tokens."""

import sys
from typing import NamedTuple

from copilot_proxy.optimizations import DEFAULT_LATENCY_BUDGET_MS

# Suggestions from less than this are too poor to be worth their speed.
SMALLEST_FIRST_WINDOW, SMALLEST_FULL_WINDOW = 192, 1024
BUDGETS_PER_FULL_WINDOW = 8
# Reading a little more than the budget allows is better than giving up a long window for it.
TOLERANCE = 1.25
SUFFIX_SHARE = 1 / 5  # of a first window
UNLIMITED = sys.maxsize


class Allowance(NamedTuple):
    first_window: int = UNLIMITED  # in a new file; a prompt that fits it is never cut
    full_window: int = UNLIMITED
    unread: int = UNLIMITED  # the most that a request may leave the engine to read
    suffix: int = UNLIMITED  # it follows the cursor, so it is read again on every key


def allow(seconds: float, speed: float | None, *, reads_while_idle: bool) -> Allowance:
    """A budget of 0 seconds is no limit."""
    if speed is None:
        return Allowance()
    quick = max(SMALLEST_FIRST_WINDOW, int(speed * (seconds or DEFAULT_LATENCY_BUDGET_MS / 1000)))
    if not seconds:
        return Allowance(first_window=quick)
    if not reads_while_idle:
        return Allowance(first_window=quick, full_window=max(SMALLEST_FULL_WINDOW, quick))
    return Allowance(
        first_window=quick,
        full_window=max(SMALLEST_FULL_WINDOW, quick * BUDGETS_PER_FULL_WINDOW),
        unread=int(quick * TOLERANCE),
        suffix=int(quick * SUFFIX_SHARE),
    )

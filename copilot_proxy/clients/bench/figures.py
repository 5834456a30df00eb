"""Sums up a typist's run, with a confidence interval for each figure."""

import random
from collections.abc import Callable, Sequence
from typing import TypeVar

from copilot_proxy.clients.bench.typist import Tally
from copilot_proxy.clients.evaluation.scoring import Summary, percentile

NUM_RESAMPLES = 1000
TAIL = 0.025  # on each side of an interval

Sample = TypeVar("Sample")


def figures(tallies: Sequence[Tally]) -> dict[str, float]:
    """Compute the figures. One that does not apply, as when nothing was shown, is left out."""
    gains = [gain for tally in tallies for gain in tally.gains]
    tabs = [gain for gain in gains if gain > 1]
    verdicts = [verdict for tally in tallies for verdict in tally.verdicts]
    milliseconds = [1000 * seconds for tally in tallies for seconds in tally.waits]
    fractions = {
        "saved": (sum(gains) - len(gains), sum(gains)),
        "right": (sum(verdicts), len(verdicts)),
        "wrong_a_line": (verdicts.count(False), sum(tally.num_lines for tally in tallies)),
        "late": (sum(tally.num_late for tally in tallies), len(gains)),
        "characters_a_tab": (sum(tabs), len(tabs)),
    }
    return {name: part / whole for name, (part, whole) in fractions.items() if whole} | {
        "median_ms": percentile(milliseconds, 0.5),
        "p90_ms": percentile(milliseconds, 0.9),
    }


def with_intervals(
    measure: Callable[[Sequence[Sample]], dict[str, float]], passages: Sequence[Sample]
) -> Summary:
    """Add 95% bootstrap intervals. Whole passages are resampled, since their lines are alike."""
    chance = random.Random(0)
    count = NUM_RESAMPLES if len(passages) > 1 else 0
    resamples = [measure(chance.choices(passages, k=len(passages))) for _ in range(count)]
    summary: Summary = {}
    for name, value in measure(passages).items():
        values = [resample[name] for resample in resamples if name in resample]
        low, high = (percentile(values, share) if values else None for share in (TAIL, 1 - TAIL))
        summary |= {name: value, f"{name}_low": low, f"{name}_high": high}
    return summary


def summarise(tallies: Sequence[Tally]) -> Summary:
    counts: Summary = {
        "files": len(tallies),
        "lines": sum(tally.num_lines for tally in tallies),
        "keys": sum(len(tally.gains) for tally in tallies),
    }
    return counts | with_intervals(figures, tallies)

"""Sums up use by key, for the server's owner."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import accumulate
from typing import Literal

from pydantic import BaseModel

from copilot_proxy.usage.store import Activity, Cell, Counts


class Figures(Counts):
    answers: int  # that someone waited for to their end
    median_wait_ms: int | None
    p95_wait_ms: int | None
    last_use: datetime | None


class TeamStats(BaseModel):
    version: Literal[1] = 1
    first_day: date
    today: date
    keys: dict[str, Figures]  # by name
    owner: Figures
    other_keys: Figures  # revoked ones, and those of the owner's other servers
    total: Figures
    warning: str | None = None


@dataclass(slots=True)
class _Tally:
    counts: Counter[str] = field(default_factory=Counter)  # by measure
    waits: Counter[int] = field(default_factory=Counter)  # by milliseconds
    uses: list[datetime] = field(default_factory=list)

    def figures(self) -> Figures:
        return Figures(
            **self.counts,
            answers=self.waits.total(),
            median_wait_ms=_percentile(self.waits, 50),
            p95_wait_ms=_percentile(self.waits, 95),
            last_use=max(self.uses, default=None),
        )


def team_stats(
    counts: Mapping[Cell, int], activity: Activity, names: Mapping[str, str], first_day: date
) -> TeamStats:
    """Sum up the days from `first_day`. `names` has each current key's name, by its id."""
    owner, other_keys, total = _Tally(), _Tally(), _Tally()
    tallies = {key_id: _Tally() for key_id in names} | {"": owner}
    since = str(first_day)
    for cell, count in counts.items():
        if cell.day >= since:
            for tally in tallies.get(cell.owner, other_keys), total:
                tally.counts[cell.measure] += count
    for wait, count in activity.waits.items():
        if wait.day >= since:
            for tally in tallies.get(wait.owner, other_keys), total:
                tally.waits[wait.milliseconds] += count
    for key_id, moment in activity.last_use.items():
        for tally in tallies.get(key_id, other_keys), total:
            tally.uses.append(moment)
    return TeamStats(
        first_day=first_day,
        today=date.today(),
        keys={name: tallies[key_id].figures() for key_id, name in names.items()},
        owner=owner.figures(),
        other_keys=other_keys.figures(),
        total=total.figures(),
    )


def _percentile(histogram: Counter[int], percent: int) -> int | None:
    """Return the least value that this share of the samples does not exceed."""
    values = sorted(histogram)
    ranks = list(accumulate(histogram[value] for value in values))
    return values[bisect_left(ranks, ranks[-1] * percent / 100)] if values else None

"""Moves the ledger's counts to the store, on a thread, so that no keystroke waits for a disk."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import date, datetime, timezone
from typing import TypeVar

from copilot_proxy.usage.ledger import Ledger
from copilot_proxy.usage.store import MEASURES, Activity, Cell, Store, StoreFailure, Wait

logger = logging.getLogger(__name__)

SAVE_AFTER_SECONDS = 5

T = TypeVar("T")


class Keeper:
    def __init__(self, ledger: Ledger, store: Store) -> None:
        self.is_failing = False  # the counts then stay in the ledger, until a save succeeds
        self._ledger = ledger
        self._store = store
        self._activity = Activity()  # not yet saved
        self._handed_over = Counter[str]()  # by measure, all that has left the ledger
        self._lock = asyncio.Lock()  # while counts are on their way, they are in neither place

    @asynccontextmanager
    async def saving(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._save_changes())
        try:
            yield
        finally:
            async with self._lock:
                task.cancel()
                await self._save()

    def note_use(self, owner: str, wait_seconds: float | None) -> None:
        """Record a call, and how long it took if someone was waiting for a suggestion."""
        self._activity.last_use[owner] = datetime.now(timezone.utc).replace(microsecond=0)
        if wait_seconds is not None:
            # Two significant digits bound a day's rows to a few hundred.
            milliseconds = round(float(f"{wait_seconds * 1000:.2g}"))
            self._activity.waits[Wait(owner, str(date.today()), milliseconds)] += 1
        self._ledger.has_changed.set()

    def total(self, measure: str) -> int:
        """Return everyone's count since this process started."""
        return self._handed_over[measure] + _sum_by_measure(self._ledger.unsaved)[measure]

    async def read_all(self, first_day: str) -> tuple[Counter[Cell], Activity]:
        """Return everyone's counts and activity. What is not yet saved may be of earlier days."""
        async with self._lock:
            counts = await self._stored(lambda: self._store.read(None, first_day), Counter[Cell]())
            activity = await self._stored(lambda: self._store.read_activity(first_day), Activity())
            counts.update(self._ledger.unsaved)
            activity.update(self._activity)
        return counts, activity

    async def read(self, owner: str, first_day: str) -> list[dict[str, object]]:
        """Return an owner's counts as a row for each day and language, oldest first."""
        async with self._lock:
            counts = await self._stored(lambda: self._store.read(owner, first_day), Counter[Cell]())
            counts.update(self._ledger.unsaved)
        rows: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
        for cell, count in sorted(counts.items()):
            if cell.owner == owner and cell.day >= first_day:
                rows[cell.day, cell.language][cell.measure] = count
        return [
            {"day": day, "language": language, **dict.fromkeys(MEASURES, 0), **row}
            for (day, language), row in rows.items()
        ]

    async def _stored(self, read: Callable[[], T], on_failure: T) -> T:
        try:
            found = await asyncio.to_thread(read)
        except StoreFailure as failure:
            self._note(failure)
            return on_failure
        self.is_failing &= bool(self._ledger.unsaved or self._activity.last_use)
        return found

    async def _save_changes(self) -> None:
        while await self._ledger.has_changed.wait():
            await asyncio.sleep(SAVE_AFTER_SECONDS)
            self._ledger.has_changed.clear()
            async with self._lock:
                await self._save()

    async def _save(self) -> None:
        counts, self._ledger.unsaved = self._ledger.unsaved, Counter[Cell]()
        activity, self._activity = self._activity, Activity()
        if not (counts or activity.last_use):
            return
        totals = _sum_by_measure(counts)
        self._handed_over.update(totals)
        try:
            await asyncio.to_thread(self._store.add, counts, activity)
            self.is_failing = False
        except StoreFailure as failure:
            self._ledger.unsaved.update(counts)
            self._handed_over.subtract(totals)
            self._activity.update(activity)
            self._note(failure)

    def _note(self, failure: StoreFailure) -> None:
        if not self.is_failing:
            logger.warning("%s Use is counted in memory meanwhile.", failure)
        self.is_failing = True


def _sum_by_measure(counts: Counter[Cell]) -> Counter[str]:
    totals = Counter[str]()
    for cell, count in counts.items():
        totals[cell.measure] += count
    return totals

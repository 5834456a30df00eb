"""Moves the ledger's counts to the store, on a thread, so that no keystroke waits for a disk."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from copilot_proxy.usage.ledger import Ledger
from copilot_proxy.usage.store import MEASURES, Cell, Store, StoreFailure

logger = logging.getLogger(__name__)

SAVE_AFTER_SECONDS = 5


class Keeper:
    def __init__(self, ledger: Ledger, store: Store) -> None:
        self.is_failing = False  # the counts then stay in the ledger, until a save succeeds
        self._ledger = ledger
        self._store = store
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

    async def read(self, owner: str, first_day: str) -> list[dict[str, object]]:
        """Return an owner's counts as a row for each day and language, oldest first."""
        async with self._lock:
            try:
                counts = await asyncio.to_thread(self._store.read, owner, first_day)
                self.is_failing &= bool(self._ledger.unsaved)
            except StoreFailure as failure:
                counts = Counter()
                self._note(failure)
            counts.update(self._ledger.unsaved)
        rows: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
        for cell, count in sorted(counts.items()):
            if cell.owner == owner and cell.day >= first_day:
                rows[cell.day, cell.language][cell.measure] = count
        return [
            {"day": day, "language": language, **dict.fromkeys(MEASURES, 0), **row}
            for (day, language), row in rows.items()
        ]

    async def _save_changes(self) -> None:
        while await self._ledger.has_changed.wait():
            await asyncio.sleep(SAVE_AFTER_SECONDS)
            self._ledger.has_changed.clear()
            async with self._lock:
                await self._save()

    async def _save(self) -> None:
        counts, self._ledger.unsaved = self._ledger.unsaved, Counter[Cell]()
        if not counts:
            return
        try:
            await asyncio.to_thread(self._store.add, counts)
            self.is_failing = False
        except StoreFailure as failure:
            self._ledger.unsaved.update(counts)
            self._note(failure)

    def _note(self, failure: StoreFailure) -> None:
        if not self.is_failing:
            logger.warning("%s Use is counted in memory meanwhile.", failure)
        self.is_failing = True

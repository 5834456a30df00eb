"""Runs one search at a time, since each keystroke makes the one before it useless."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

_T = TypeVar("_T")


class LatestTask:
    def __init__(self) -> None:
        self._task: asyncio.Task[Any] | None = None

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()

    async def run(self, work: Coroutine[Any, Any, _T]) -> _T | None:
        """Cancel the earlier work. Return this work's result, or None if it is cancelled too."""
        self.cancel()
        self._task = task = asyncio.create_task(work)
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
        return None if task.cancelled() else task.result()

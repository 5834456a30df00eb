"""Notices that answers are late, and tells a slow server from one that has stopped answering."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

from copilot_proxy.clients.lsp.status import FROZEN, SLOW, Status

SLOW_SECONDS = 1
FROZEN_SECONDS = 5  # for a call that needs no model
RECHECK_SECONDS = 2


class Watchdog:
    """Notices a slow or frozen server. It times the first unanswered request, not the latest."""

    def __init__(self, status: Status, probe: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._status = status
        self._probe = probe
        self._num_waiting = 0
        self._watch: asyncio.Task[None] | None = None

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Surrounds a call. Leaving it in any way but an exception counts as an answer."""
        self._num_waiting += 1
        self.start()
        try:
            yield
            self.stop()
        finally:
            self._num_waiting -= 1

    def start(self) -> None:
        if not self._watch or self._watch.done():
            self._watch = asyncio.create_task(self._watch_until_idle())

    def stop(self) -> None:
        if self._watch:
            self._watch.cancel()
        self._watch = None
        self._status.delayed(None)

    async def _watch_until_idle(self) -> None:
        await asyncio.sleep(SLOW_SECONDS)
        while True:
            self._status.delayed(SLOW if self._num_waiting else None)
            alarm = asyncio.get_running_loop().call_later(
                FROZEN_SECONDS, self._status.delayed, FROZEN
            )
            try:
                await self._probe()
            finally:
                alarm.cancel()
            self._status.delayed(SLOW if self._num_waiting else None)
            if not self._num_waiting:
                return
            await asyncio.sleep(RECHECK_SECONDS)

"""Notices a server that passes its health checks, but has stopped working on jobs.

A job's timeout cannot, as an editor hangs up at its next key. So silence is added up across jobs.
"""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager

from copilot_proxy.errors import EngineTimeout

logger = logging.getLogger(__name__)

# Silence is counted in ticks, so that a pause of this process is not held against the server.
TICK_SECONDS = 0.25
TICKS_UNTIL_TRIAL, TICKS_BETWEEN_TRIALS, TICKS_UNTIL_STALLED = 6, 16, 14


class Watchdog:
    def __init__(self, address: str, run_trial: Callable[[], Coroutine[None, None, None]]) -> None:
        """A trial is a tiny job. It tells a hung server from one that is slower than the typist."""
        self.complaint = f"The server at {address} has stopped answering completions"
        self._address, self._run_trial = address, run_trial
        self._num_waiting = self._num_replies = self._num_silent_ticks = 0
        self._is_reply_owed = False  # to someone who has stopped waiting
        self._watcher: asyncio.Task[None] | None = None
        self._trial: asyncio.Task[None] | None = None
        self.on_silence: Callable[[], None] = lambda: None

    @property
    def is_silent(self) -> bool:
        """Whether a reply is overdue. The server may yet turn out to be only slow."""
        return self._num_silent_ticks >= TICKS_UNTIL_TRIAL

    @property
    def is_stalled(self) -> bool:
        return self._num_silent_ticks >= TICKS_UNTIL_STALLED

    @contextmanager
    def waiting(self) -> Iterator[None]:
        self._keep_watch()
        num_replies = self._num_replies
        self._num_waiting += 1
        try:
            yield
        except (asyncio.CancelledError, EngineTimeout):
            self._is_reply_owed |= self._num_replies == num_replies
            raise
        finally:
            self._num_waiting -= 1

    def try_now(self) -> None:
        """Send a trial unless one is under way, and count the silence until some reply comes."""
        self._keep_watch()
        self._is_reply_owed = True
        if self._trial is None or self._trial.done():
            self._trial = asyncio.create_task(self._run_trial())

    def note_reply(self) -> None:
        """Record that the server has made progress on some job."""
        if self.is_stalled:
            logger.warning("The server at %s answers completions again.", self._address)
        self._num_replies += 1
        self._num_silent_ticks, self._is_reply_owed = 0, False

    def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()
        self._drop_trial()

    def _keep_watch(self) -> None:
        if self._watcher is None or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch())

    def _drop_trial(self) -> None:
        if self._trial:
            self._trial.cancel()
        self._trial = None

    async def _watch(self) -> None:
        try:
            await asyncio.sleep(TICK_SECONDS)
            while self._num_waiting or self._is_reply_owed:
                self._num_silent_ticks += 1
                if self._num_silent_ticks == TICKS_UNTIL_TRIAL:
                    self.on_silence()
                if self._num_silent_ticks % TICKS_BETWEEN_TRIALS == TICKS_UNTIL_TRIAL:
                    self._drop_trial()
                    self._trial = asyncio.create_task(self._run_trial())
                if self._num_silent_ticks == TICKS_UNTIL_STALLED:
                    logger.warning("%s.", self.complaint)
                await asyncio.sleep(TICK_SECONDS)
        finally:
            self._drop_trial()
            self._num_silent_ticks = 0

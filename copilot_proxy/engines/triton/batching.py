"""The queue in front of a backend that runs one call at a time and cannot be interrupted.

Rows wait here and not in Triton, because here they can still be merged or dropped.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from copilot_proxy.engines.triton.stop_words import Word
from copilot_proxy.errors import EngineUnavailable

# Long enough for the jobs of the call that just ended to ask for more and join those waiting.
REJOIN_SECONDS = 0.002


class BatchSettings(NamedTuple):
    """What all rows of a call must agree on: some backends read these from the first row alone."""

    temperature: float
    top_k: int
    top_p: float
    prompt_length: int | None  # set where the backend cannot pad


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class BatchRow:
    prompt_ids: Sequence[int]
    num_wanted: int
    settings: BatchSettings
    seed: int = 0
    end_id: int = 0
    stop_words: Sequence[Word] = ()
    outbox: asyncio.Queue[int | Exception | None] = field(default_factory=asyncio.Queue)


class BatchLimits(NamedTuple):
    calls: int
    rows: int
    row_tokens: int
    call_tokens: int


# Makes one call, and yields every row's new ids so far each time that the backend responds.
Call = Callable[[Sequence[BatchRow]], AsyncGenerator[list[list[int]], None]]


class Batcher:
    def __init__(self, call: Call, limits: BatchLimits) -> None:
        self._call = call
        self._limits = limits
        self._waiting: list[BatchRow] = []
        self._calls: set[asyncio.Task[None]] = set()
        self._timer: asyncio.TimerHandle | None = None

    async def run(self, row: BatchRow) -> AsyncGenerator[int, None]:
        """Yield the row's new ids. Closing the generator drops the row if it is still waiting."""
        self._waiting.append(row)
        self._dispatch_after(0)  # not at once, so that the choices of one request go together
        try:
            while (item := await row.outbox.get()) is not None:
                if isinstance(item, Exception):
                    raise item
                yield item
        finally:
            if row in self._waiting:
                self._waiting.remove(row)

    async def close(self) -> None:
        _end(self._waiting, EngineUnavailable("The server is shutting down"))
        self._waiting = []
        for task in self._calls:
            task.cancel()
        await asyncio.gather(*self._calls, return_exceptions=True)

    def _dispatch_after(self, seconds: float) -> None:
        if self._waiting and self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(seconds, self._dispatch)

    def _dispatch(self) -> None:
        self._timer = None
        while self._waiting and len(self._calls) < self._limits.calls:
            batch = next_batch(self._waiting, self._limits)
            self._waiting = [row for row in self._waiting if row not in batch]
            task = asyncio.create_task(self._serve(batch))
            self._calls.add(task)
            task.add_done_callback(self._release)

    def _release(self, task: asyncio.Task[None]) -> None:
        self._calls.discard(task)
        self._dispatch_after(REJOIN_SECONDS)

    async def _serve(self, batch: Sequence[BatchRow]) -> None:
        """Run one call to its end even if every row is abandoned: only then is the backend free."""
        num_sent = [0] * len(batch)
        outcome: Exception | None = EngineUnavailable("The server is shutting down")
        try:
            async for progress in self._call(batch):
                for index, (row, token_ids) in enumerate(zip(batch, progress, strict=True)):
                    for token_id in token_ids[num_sent[index] : row.num_wanted]:
                        row.outbox.put_nowait(token_id)
                        num_sent[index] += 1
            outcome = None
        except Exception as error:
            outcome = error
        finally:
            _end(batch, outcome)


def next_batch(waiting: Sequence[BatchRow], limits: BatchLimits) -> list[BatchRow]:
    """Take the oldest row, and each later one that fits into the same call."""
    batch = [waiting[0]]
    width, num_new = len(batch[0].prompt_ids), batch[0].num_wanted
    for row in waiting[1:]:
        wider, longer = max(width, len(row.prompt_ids)), max(num_new, row.num_wanted)
        if (
            row.settings == batch[0].settings
            and len(batch) < limits.rows
            and wider + longer <= limits.row_tokens
            and (wider + longer) * (len(batch) + 1) <= limits.call_tokens
        ):
            batch.append(row)
            width, num_new = wider, longer
    return batch


def _end(rows: Sequence[BatchRow], outcome: Exception | None) -> None:
    for row in rows:
        row.outbox.put_nowait(outcome)

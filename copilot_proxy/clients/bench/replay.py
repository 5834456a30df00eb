"""Sends a fixed trace of keys, whatever the answers are, and times the wait for each."""

import asyncio
import statistics
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from copilot_proxy.clients.bench.editor import BenchClient
from copilot_proxy.clients.bench.traces import Key
from copilot_proxy.clients.evaluation.scoring import Summary, percentile

PAUSE_SECONDS = 0.12


@dataclass(frozen=True, slots=True)
class Wait:
    key: Key
    seconds: float  # until a suggestion was shown, for this key or for a later one
    text: str | None  # None: the next key came first

    @property
    def is_right(self) -> bool:
        return self.text is not None and self.text.partition("\n")[0].rstrip() == self.key.rest


async def replay(editor: BenchClient, keys: Iterable[Key]) -> list[Wait]:
    waits: list[Wait] = []
    unanswered: list[tuple[Key, float]] = []
    async with editor:
        for key in keys:
            pressed_at = time.perf_counter()
            patience = None if key.waits else PAUSE_SECONDS
            try:
                text = await asyncio.wait_for(editor.ask(key.body), patience)
            except asyncio.TimeoutError:
                unanswered.append((key, pressed_at))
                continue
            now = time.perf_counter()
            waits += (Wait(earlier, now - since, None) for earlier, since in unanswered)
            waits.append(Wait(key, now - pressed_at, text))
            unanswered.clear()
            await asyncio.sleep(PAUSE_SECONDS - (0 if key.waits else now - pressed_at))
    return waits


def summarise(waits: Sequence[Wait]) -> Summary:
    milliseconds = [1000 * wait.seconds for wait in waits]
    firsts = {wait.key.path: 1000 * wait.seconds for wait in reversed(waits)}
    judged = [wait for wait in waits if wait.key.rest is not None]
    return {
        "keys": len(waits),
        "mean_ms": statistics.fmean(milliseconds),
        "median_ms": statistics.median(milliseconds),
        "p90_ms": percentile(milliseconds, 0.9),
        "new_file_ms": statistics.fmean(firsts.values()),
        "right": statistics.fmean(wait.is_right for wait in judged),
    }

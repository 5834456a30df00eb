"""How fast this machine is now, and how many threads it has room for."""

import os
import time
from collections import deque
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

import psutil

SAMPLE_SECONDS = 0.4  # the system counts its time in hundredths
TOLERATED_LOAD = 0.4  # of a core, which an editor takes without stalling anyone
FEWEST_TOKENS_TIMED = 32
NUM_SPEEDS_KEPT = 5
NOTABLE_CHANGE = 1.5  # windows are sized by the speed, and should not move with its noise


class CpuTimes(NamedTuple):
    """A reading of the clock and of the CPU time used, in seconds."""

    wall: float
    others: float  # that other programs have run on this process's cores
    num_cores: int


def read_cpu_times() -> CpuTimes:
    cores = psutil.cpu_times(percpu=True)
    if hasattr(os, "sched_getaffinity"):
        cores = [cores[index] for index in os.sched_getaffinity(0) if index < len(cores)]
    # Programs that were made nice give way by themselves.
    busy = sum(core.user + core.system for core in cores)
    return CpuTimes(time.perf_counter(), busy - time.process_time(), len(cores))


class ThreadTuner:
    """Lowers the number of threads while other programs keep cores busy.

    A pass has hundreds of barriers, so one thread that must share its core stalls them all.
    """

    def __init__(
        self, max_threads: int, read_cpu_times: Callable[[], CpuTimes] = read_cpu_times
    ) -> None:
        self.num_threads = self._max_threads = max_threads
        self.prefill_speed: float | None = None  # in tokens a second
        self._read_cpu_times = read_cpu_times
        self._times = read_cpu_times()
        self._speeds: deque[float] = deque(maxlen=NUM_SPEEDS_KEPT)

    def choose_threads(self, now: float) -> int:
        """Returns the number of cores that other programs have lately left free."""
        if now - self._times.wall >= SAMPLE_SECONDS:
            before, self._times = self._times, self._read_cpu_times()
            load = (self._times.others - before.others) / (self._times.wall - before.wall)
            num_free = int(self._times.num_cores - load + TOLERATED_LOAD)
            self.num_threads = max(1, min(self._max_threads, num_free))
        return self.num_threads

    def note_pass(self, num_tokens: int, seconds: float) -> None:
        if num_tokens < FEWEST_TOKENS_TIMED:
            return
        self._speeds.append(num_tokens / seconds)
        speed, known = median(self._speeds), self.prefill_speed
        if known is None or not 1 / NOTABLE_CHANGE < speed / known < NOTABLE_CHANGE:
            self.prefill_speed = speed

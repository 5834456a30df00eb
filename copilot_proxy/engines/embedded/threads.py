"""How many threads llama.cpp gets, and how they wait for each other."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import psutil

from copilot_proxy.engines.embedded.machine import usable_cores

SAMPLE_SECONDS = 0.4  # the system counts its time in hundredths
TOLERATED_LOAD = 0.4  # of a core, which an editor takes without stalling anyone
FEW_CORES = 4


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
        self._num_threads = self._max_threads = max_threads
        self._read_cpu_times = read_cpu_times
        self._times = read_cpu_times()

    def choose_threads(self, now: float) -> int:
        """Returns the number of cores that other programs have lately left free."""
        if now - self._times.wall >= SAMPLE_SECONDS:
            before, self._times = self._times, self._read_cpu_times()
            load = (self._times.others - before.others) / (self._times.wall - before.wall)
            num_free = int(self._times.num_cores - load + TOLERATED_LOAD)
            self._num_threads = max(1, min(self._max_threads, num_free))
        return self._num_threads


@contextmanager
def brief_spinning() -> Iterator[None]:
    """Shortens OpenMP's busy waiting if it is loaded inside this block. Children do not inherit it.

    By default its threads spin for milliseconds at each of a token's hundreds of barriers, so a
    compiler that takes one of a few cores can slow generation fiftyfold. Even 3,000 spins slow it
    twofold then, while longer spinning gains only a few percent on a quiet machine.
    """
    if usable_cores() > FEW_CORES or {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys():
        yield
        return
    os.environ["GOMP_SPINCOUNT"] = "300"
    try:
        yield
    finally:
        del os.environ["GOMP_SPINCOUNT"]

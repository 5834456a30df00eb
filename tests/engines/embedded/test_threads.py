import os
import threading
import time
from functools import partial

import pytest

from copilot_proxy.engines.base import Job
from copilot_proxy.engines.embedded import engine
from copilot_proxy.engines.embedded.llama import LlamaContext
from copilot_proxy.engines.embedded.threads import CpuTimes, ThreadTuner, read_cpu_times
from tests.engines.triton.jobs import events_of


@pytest.mark.parametrize(
    ("max_threads", "num_cores", "loads", "expected"),
    [
        (2, 2, [0.1, 0.7, 1.0, 2.0, 0.3], [2, 1, 1, 1, 2]),
        (4, 8, [1, 4, 6, 0], [4, 4, 2, 4]),  # each core has two hardware threads
    ],
)
def test_threads_follow_the_cores_that_others_leave(max_threads, num_cores, loads, expected):
    usage = CpuTimes(0.0, 0.0, num_cores)
    tuner, counts = ThreadTuner(max_threads, lambda: usage), []
    for load in loads:
        usage = CpuTimes(usage.wall + 1, usage.others + load, num_cores)
        counts.append(tuner.choose_threads(usage.wall))
    assert counts == expected


@pytest.mark.anyio
async def test_a_build_that_ended_during_a_pause_costs_no_thread(tiny_gguf, monkeypatch):
    others, is_over, counts = [0, 1000], threading.Event(), set()

    def read():
        if not others:
            is_over.set()
        return CpuTimes(time.perf_counter(), others.pop(0) if others else 1000, num_cores=2)

    monkeypatch.setattr(engine, "ThreadTuner", partial(ThreadTuner, read_cpu_times=read))
    monkeypatch.setattr(LlamaContext, "set_threads", lambda _, count: counts.add(count))
    idle = engine.EmbeddedEngine(tiny_gguf, name="tiny", num_slots=1, num_threads=2)
    is_over.wait(30)
    await events_of(idle, Job(prompt_ids=(5, 6, 7), max_new_tokens=1))
    await idle.close()
    assert counts == {2}


def test_only_the_cores_that_this_process_may_use_count():
    assert read_cpu_times().num_cores == len(os.sched_getaffinity(0))

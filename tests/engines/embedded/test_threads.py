import os

import pytest

from copilot_proxy.engines.embedded.threads import CpuTimes, ThreadTuner, read_cpu_times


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


def test_only_the_cores_that_this_process_may_use_count():
    assert read_cpu_times().num_cores == len(os.sched_getaffinity(0))

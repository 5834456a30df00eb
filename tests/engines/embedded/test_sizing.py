import os
from types import SimpleNamespace

import pytest

from copilot_proxy.engines.embedded import machine
from copilot_proxy.engines.embedded.sizing import choose_size, should_use_gpu
from copilot_proxy.errors import SetupError

MODEL = SimpleNamespace(num_bytes=10**9, trained_context=32768, kv_bytes_per_token=100_000)


def size_with(gigabytes, **given):
    unset = dict.fromkeys(["context_length", "num_slots", "num_threads"])
    size = choose_size(MODEL, int(gigabytes * 1e9), use_gpu=False, **unset | given)
    return size.num_slots, size.context_length


@pytest.mark.parametrize(
    ("gigabytes", "given", "expected"),
    [
        (16, {}, (4, 4096)),
        (3, {}, (2, 4096)),
        (1.5, {}, (1, 2048)),
        (3, {"num_slots": 8}, (8, 1024)),
        (3, {"num_slots": 2, "context_length": 8192}, (2, 8192)),
    ],
)
def test_defaults_shrink_to_fit_and_choices_stand(gigabytes, given, expected):
    assert size_with(gigabytes, **given) == expected


@pytest.mark.parametrize(
    ("given", "cause"),
    [({"context_length": 40000}, "trained on"), ({"context_length": 32768, "num_slots": 9}, "GB")],
)
def test_what_cannot_work_is_refused(given, cause):
    with pytest.raises(SetupError, match=cause):
        size_with(8, **given)


def test_a_gpu_is_used_if_there_is_one_and_never_pretended():
    assert [should_use_gpu(device, has_gpu=True) for device in ("auto", "cpu")] == [True, False]
    assert not should_use_gpu("auto", has_gpu=False)
    with pytest.raises(SetupError, match="--device gpu"):
        should_use_gpu("gpu", has_gpu=False)


def write_tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")


V2 = {"proc/self/cgroup": "0::/a/b", "sys/fs/cgroup/a/b/cpu.max": "max 100000"}
V1 = {"proc/self/cgroup": "2:cpu,cpuacct:/x", "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (V2, 4),
        (V2 | {"sys/fs/cgroup/a/cpu.max": "250000 100000"}, 2),
        (V2 | {"sys/fs/cgroup/cpu.max": "50000 100000"}, 1),
        (V1 | {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "300"}, 3),
        (V1 | {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "-1"}, 4),
    ],
)
def test_threads_are_the_physical_cores_within_the_quota(tmp_path, monkeypatch, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    siblings = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    write_tree(tmp_path, files | {siblings.format(cpu): str(cpu // 2) for cpu in range(16)})
    assert machine.usable_cores(tmp_path) == expected


def test_a_containers_memory_limit_counts(tmp_path):
    write_tree(tmp_path, V2 | {"sys/fs/cgroup/a/memory.max": "1000"})
    assert machine.available_memory(tmp_path) == 1000

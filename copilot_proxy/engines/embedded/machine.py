"""The cores and memory that this process may really use."""

import os
from collections.abc import Iterator
from pathlib import Path

import psutil

ROOT = Path("/")


def usable_cores(root: Path = ROOT) -> int:
    """Counts physical cores within the CPU quota. One spinning thread too many slows them all."""
    return max(1, min([_physical_cores(root), *_cpu_quotas(root)]))


def available_memory(root: Path = ROOT) -> int:
    limits = [
        int(limit)
        for folder in _cgroup_folders(root, "memory")
        for name in ("memory.max", "memory.limit_in_bytes")
        if (limit := _read(folder / name)).isdigit()
    ]
    return min([psutil.virtual_memory().available, *limits])


def _physical_cores(root: Path) -> int:
    if not hasattr(os, "sched_getaffinity"):
        return psutil.cpu_count(logical=False) or 1
    cpus = root / "sys/devices/system/cpu"
    return len(
        {
            _read(cpus / f"cpu{cpu}/topology/thread_siblings_list") or cpu
            for cpu in os.sched_getaffinity(0)
        }
    )


def _cpu_quotas(root: Path) -> Iterator[int]:
    for folder in _cgroup_folders(root, "cpu"):
        version_1 = [_read(folder / f"cpu.cfs_{name}_us") for name in ("quota", "period")]
        quota, period = _read(folder / "cpu.max").split() or version_1
        if quota.isdigit():
            yield int(quota) // int(period)


def _cgroup_folders(root: Path, controller: str) -> Iterator[Path]:
    """This process's control group and its ancestors, any of which may set a limit."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            for folder in (group, *group.parents):
                yield root / "sys/fs/cgroup" / controllers / folder


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""

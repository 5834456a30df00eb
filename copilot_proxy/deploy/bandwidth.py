"""How fast this machine's cores read memory, which decides how fast a CPU decodes.

It is measured once and kept, so that the default model does not change from run to run. The
installer measures it before its compiler takes every core, so only the standard library is used.
"""

import ctypes
import json
import os
import platform
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from copilot_proxy.config.files import replace_file
from copilot_proxy.deploy.engine.build import builds_folder, cpu_features

FORMAT_VERSION = 1
# With fewer, a larger model prefills too slowly whatever the memory, so nothing is measured.
FEWEST_CORES = 4
BUFFER_BYTES = 2**28  # more than a CPU's caches
PASSES_A_ROUND, NUM_ROUNDS = 4, 8


def memory_bandwidth() -> float:
    """Return the kept figure in GB a second. A new machine, or a damaged file, is measured."""
    path = builds_folder().with_name("bandwidth.json")
    machine = [platform.machine(), os.cpu_count(), *cpu_features()]
    heading = {"version": FORMAT_VERSION, "machine": machine}
    with suppress(OSError, ValueError, TypeError, KeyError):
        kept = json.loads(path.read_bytes())
        if all(kept[key] == value for key, value in heading.items()):
            return float(kept["gigabytes_per_second"])
    bandwidth = round(measure_bandwidth(os.cpu_count() or 1), 1)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        content = json.dumps(heading | {"gigabytes_per_second": bandwidth})
        replace_file(path, content.encode(), mode=0o644)
    return bandwidth


def measure_bandwidth(num_threads: int) -> float:
    """Search a large buffer for a byte that it lacks, and return the best round's GB a second."""
    buffer, share = b"\1" * BUFFER_BYTES, BUFFER_BYTES // num_threads
    start = ctypes.cast(ctypes.c_char_p(buffer), ctypes.c_void_p).value or 0
    memchr = ctypes.CDLL("msvcrt" if os.name == "nt" else None).memchr  # it releases the GIL

    def search(index: int) -> None:
        memchr(ctypes.c_void_p(start + index * share), 0, ctypes.c_size_t(share))

    seconds = []
    with ThreadPoolExecutor(num_threads) as pool:
        for _ in range(NUM_ROUNDS):
            started_at = time.perf_counter()
            list(pool.map(search, [*range(num_threads)] * PASSES_A_ROUND))
            seconds.append(time.perf_counter() - started_at)
    return PASSES_A_ROUND * BUFFER_BYTES / min(seconds) / 1e9

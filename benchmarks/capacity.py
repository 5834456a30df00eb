"""How many people, all typing without a break, does this machine carry at a given p90?"""

import argparse
import asyncio
import itertools
import math
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from benchmarks.servers import our_server
from copilot_proxy.access.keys import add_key
from copilot_proxy.clients.bench.traces import choose_traces, replay
from copilot_proxy.clients.evaluation.client import CompletionClient
from copilot_proxy.clients.evaluation.scoring import percentile

STAGGER_SECONDS = 2  # people do not all open a file in the same instant


async def type_together(url: str, keys: Sequence[str], seconds: float) -> list[float]:
    """The waits, in milliseconds, of the keys pressed while everyone was at work."""
    traces = [choose_traces(["typing"], None, seed=n)["typing"] for n in range(len(keys))]
    ends_at = time.perf_counter() + STAGGER_SECONDS + seconds

    async def type_as(number: int) -> list[float]:
        editor = CompletionClient(url, api_key=keys[number])
        await asyncio.sleep(STAGGER_SECONDS * number / len(keys))
        pressed = itertools.takewhile(lambda _: time.perf_counter() < ends_at, traces[number])
        return [1000 * wait.seconds for wait in await replay(editor, pressed)]

    return list(itertools.chain(*await asyncio.gather(*map(type_as, range(len(keys))))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to serve.")
    parser.add_argument("--model", default="smollm2-135m")
    parser.add_argument("--p90", type=float, nargs="+", default=[300, 1000], metavar="MS")
    parser.add_argument("--seconds", type=float, default=30, help="for each number of typists")
    options, flags = parser.parse_known_args()

    p90s: dict[int, float] = {}
    print("typists  keys a second  median ms  p90 ms  server's cores")
    with tempfile.TemporaryDirectory() as scratch:
        file, count = Path(scratch, "keys.json"), 1
        while max(p90s.values(), default=0) <= max(options.p90):
            keys = [add_key(file, f"{count}.{number}") for number in range(count)]
            with our_server(options.model, "--keys-file", file, *flags) as server:
                process = psutil.Process(server.pid)
                process.cpu_percent()
                waits = asyncio.run(type_together(server.url, keys, options.seconds))
                cores = process.cpu_percent() / 100
            p90s[count] = p90 = percentile(waits, 0.9)
            rate = len(waits) / (STAGGER_SECONDS / 2 + options.seconds)
            median = percentile(waits, 0.5)
            print(f"{count:7} {rate:14.1f} {median:10.0f} {p90:7.0f} {cores:15.1f}", flush=True)
            count = math.ceil(count * 1.4)
    for target in options.p90:
        too_many = min(count for count, p90 in p90s.items() if p90 > target)
        carried = (count for count in p90s if count < too_many)
        print(f"At a p90 of {target:.0f} ms: {max(carried, default=0)} typists")


if __name__ == "__main__":
    main()

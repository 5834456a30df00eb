"""One key types while another floods the server. How much longer does the typist wait?"""

import argparse
import asyncio
import itertools
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import httpx

from benchmarks.servers import our_server
from benchmarks.soak import SOURCE
from copilot_proxy.access.keys import add_key
from copilot_proxy.clients.bench.traces import TraceKey, Wait, choose_traces, replay, summarise
from copilot_proxy.clients.evaluation.client import CompletionClient
from copilot_proxy.clients.evaluation.report import print_table

Flood = Callable[[int], dict[str, object]]
FLOODS: dict[str, Flood] = {
    "long answers": lambda number: {"prompt": f"# {number}\n", "max_tokens": 400, "raw": True},
    "long prompts": lambda number: {
        "prompt": SOURCE[number * 53 % 80_000 :][:6000],
        "max_tokens": 1,
    },
}
HEAD_START_SECONDS = 1


async def type_beside(
    url: str, keys: tuple[str, str], trace: Sequence[TraceKey], flood: Flood | None, clients: int
) -> tuple[list[Wait], Counter[int]]:
    statuses: Counter[int] = Counter()
    numbers = itertools.count()

    async def hammer(http: httpx.AsyncClient, flood: Flood) -> None:
        for number in numbers:
            reply = await http.post(f"{url}/key/{keys[1]}/v1/completions", json=flood(number))
            statuses[reply.status_code] += 1
            await asyncio.sleep(int(reply.headers.get("Retry-After", 0)))

    async with httpx.AsyncClient(trust_env=False, timeout=600) as http:
        script = [asyncio.ensure_future(hammer(http, flood)) for _ in range(clients) if flood]
        try:
            await asyncio.sleep(HEAD_START_SECONDS)
            waits = await replay(CompletionClient(url, api_key=keys[0]), trace)
            for task in filter(asyncio.Future.done, script):
                task.result()
            return waits, statuses
        finally:
            for task in script:
                task.cancel()
            await asyncio.gather(*script, return_exceptions=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to serve.")
    parser.add_argument("--model", default="smollm2-135m")
    parser.add_argument("--files", type=int, default=2)
    parser.add_argument("--clients", type=int, default=80, help="the flood's connections")
    parser.add_argument("--seed", type=int, default=0)
    options, flags = parser.parse_known_args()

    trace = choose_traces(["typing"], None, seed=options.seed, num_files=options.files)["typing"]
    rows = {}
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "keys.json")
        keys = add_key(file, "typist"), add_key(file, "script")
        for name, flood in {"alone": None, **FLOODS}.items():
            with our_server(options.model, "--keys-file", file, *flags) as server:
                work = type_beside(server.url, keys, trace, flood, options.clients)
                waits, statuses = asyncio.run(work)
            rows[name] = summarise(waits)
            ratio = (rows[name]["p90_ms"] or 0) / (rows["alone"]["p90_ms"] or 1)
            print(f"{name}: {ratio:.2f} times the p90 alone; the flood got {dict(statuses)}")
    print_table(rows)


if __name__ == "__main__":
    main()

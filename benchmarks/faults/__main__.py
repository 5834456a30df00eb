"""Editors type through three llama-servers that are killed, frozen, hung and made to refuse."""

import argparse
import asyncio
import itertools
import random
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from benchmarks.faults.editor import Editor, Tally
from benchmarks.faults.model import write_model
from benchmarks.faults.replica import FAULTS, Replica
from benchmarks.servers import our_server
from benchmarks.soak import WATCHED, read_gauges
from copilot_proxy.access.keys import add_key
from copilot_proxy.network.client import Endpoint, ServerClient
from tests.engines.upstream.process import LlamaServer

NUM_REPLICAS = 3
ROUND_SECONDS, FAULT_SECONDS = 15.0, 10.0
MAX_GAP_SECONDS = 5.0
MAX_GROWTH = 0.05  # of memory, over the second half of the run
SETTLING_SECONDS = 6.0  # for idle connections to close


def rounds(faults: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Each fault alone, then each pair on two replicas at once, over and over."""
    pairs = itertools.combinations_with_replacement(faults, 2)
    return itertools.cycle([*((fault,) for fault in faults), *pairs])


async def soak(options: argparse.Namespace, folder: Path) -> list[str]:
    """Returns the targets that were missed."""
    model, keys_file = write_model(folder / "model.gguf", options.editors), folder / "keys.json"
    keys = [add_key(keys_file, f"user{number}") for number in range(options.editors)]
    async with AsyncExitStack() as stack:
        servers = (LlamaServer(model, "--alias", "words", slots=16) for _ in range(NUM_REPLICAS))
        replicas = [Replica(stack.enter_context(server)) for server in servers]
        urls = [await stack.enter_async_context(replica.listening()) for replica in replicas]
        flags = "--engine", "openai", "--upstream", ",".join(urls), "--keys-file", keys_file
        # On a thread, since it is healthy only once the relays have answered it.
        starting = our_server("words", *flags, checkout=options.checkout)
        proxy = await asyncio.to_thread(stack.enter_context, starting)

        async def report(label: str, gap: float) -> dict[str, float]:
            gauges = await asyncio.to_thread(read_gauges, proxy.http, keys[0])
            print(f"{label:>18} {gap:8.2f}", *(f"{n:12,.0f}" for n in gauges.values()), flush=True)
            return gauges

        print(f"{'fault':>18} {'gap':>8}", *(f"{name:>12}" for name in WATCHED))
        await asyncio.sleep(SETTLING_SECONDS)
        before = await report("idle", 0)
        tally, headers = Tally(), {"X-Editor-Id": "vim"}
        clients = [ServerClient(Endpoint.named(proxy.url, key), headers) for key in keys]
        editors = [Editor(client, n, tally) for n, client in enumerate(clients)]
        typing = asyncio.gather(*(editor.type_on() for editor in editors))
        gaps: list[float] = []  # each round's longest
        sizes, chance = [], random.Random(0)
        end = time.monotonic() + options.seconds
        for faults in itertools.chain([()], rounds(options.faults)):
            victims = zip(chance.sample(replicas, len(faults)), faults, strict=True)
            await asyncio.gather(
                *(replica.suffer(fault, FAULT_SECONDS) for replica, fault in victims),
                asyncio.sleep(ROUND_SECONDS),
            )
            gap = max(tally.longest_gap, *(editor.gap for editor in editors))
            gaps.append(gap)
            tally.longest_gap = 0
            sizes.append((await report(" + ".join(faults) or "none", gap))["bytes"])
            if time.monotonic() >= end or typing.done():
                break
        typing.cancel()
        with suppress(asyncio.CancelledError):
            await typing
        await asyncio.sleep(SETTLING_SECONDS)
        after = await report("idle", 0)

    print(dict(tally.outcomes), f"longest gap {max(gaps):.2f} s")
    targets = {
        "no wrong or failed reply": tally.outcomes.keys() <= {"right", "empty", "hung up"},
        "short gaps": max(gaps) <= MAX_GAP_SECONDS,
        "flat memory": sizes[-1] <= (1 + MAX_GROWTH) * sizes[len(sizes) // 2],
        "nothing left open": all(after[name] <= before[name] for name in after.keys() - {"bytes"}),
    }
    return [target for target, is_met in targets.items() if not is_met]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--editors", type=int, default=50)
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=FAULTS)
    parser.add_argument("--checkout", type=Path, help="run that proxy in place of this one")
    with tempfile.TemporaryDirectory() as scratch:
        if missed := asyncio.run(soak(parser.parse_args(), Path(scratch))):
            sys.exit(f"Missed: {', '.join(missed)}.")


if __name__ == "__main__":
    main()

"""Builds of llama.cpp beside each other, under the same server."""

import argparse
import random
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks.servers import Server, our_server
from benchmarks.timing import throughput, time_stream
from copilot_proxy.config.sources import CHECKOUT

PROMPT, SHORT_PROMPT, NEW_TOKENS, STREAMS = 512, 16, 48, 4
END_ID = 0  # SmolLM2's
SOURCE = Path(argparse.__file__).read_text()


def with_engine_of(checkout: Path, folder: Path) -> Path:
    """Makes a folder from which our code imports that checkout's llama.cpp."""
    [bindings] = checkout.resolve().glob(".venv/lib/python*/site-packages/llama_cpp")
    for package in (bindings, CHECKOUT / "copilot_proxy", CHECKOUT / "converter"):
        (folder / package.name).symlink_to(package)
    return folder


def measure(server: Server, seed: int) -> dict[str, float]:
    started_at = time.perf_counter()
    reply = server.http.post("/tokenize", json={"content": f"{seed} {SOURCE}"}).raise_for_status()
    tokenizing_seconds = time.perf_counter() - started_at
    ids, choose = reply.json()["tokens"], random.Random(seed)

    def cold_prompt(length: int) -> list[int]:
        return [choose.randrange(100, 40_000), *ids[: length - 1]]

    timing = time_stream(server, cold_prompt(PROMPT), NEW_TOKENS, END_ID)
    prompts = [cold_prompt(SHORT_PROMPT) for _ in range(STREAMS)]
    return {
        "prefill": timing.reading_speed,
        "decode": timing.generation_speed,
        f"{STREAMS} streams": throughput(server, prompts, NEW_TOKENS, END_ID),
        "tokenizing": len(ids) / tokenizing_seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", type=Path, nargs="+", help="installed; the first is the peer")
    parser.add_argument("--model", default="smollm2-135m", choices=["smollm2-135m", "smollm2-360m"])
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()

    speeds: dict[str, dict[Path, list[float]]] = defaultdict(lambda: defaultdict(list))
    with ExitStack() as stack:
        servers = {}
        for checkout in options.checkouts:
            folder = with_engine_of(
                checkout, Path(stack.enter_context(tempfile.TemporaryDirectory()))
            )
            flags = "--device", "cpu", "--context", 1024, "--slots", STREAMS
            servers[checkout] = stack.enter_context(
                our_server(options.model, *flags, checkout=folder)
            )
        for number in range(options.rounds):
            for checkout in options.checkouts[:: -1 if number % 2 else 1]:
                for name, speed in measure(servers[checkout], number).items():
                    speeds[name][checkout].append(speed)

    for name, sides in speeds.items():
        print(f"{name}, tokens/s: median (range), and its ratio to the first")
        for checkout, values in sides.items():
            ratio = median(values) / median(sides[options.checkouts[0]])
            spread = f"{min(values):.0f} to {max(values):.0f}"
            print(f"  {median(values):9.0f} ({spread})  {ratio:.2f}  {checkout}")


if __name__ == "__main__":
    main()

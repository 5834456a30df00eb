"""What a key that misses costs on the default model's shape, with a suffix, beside a checkout.

The weights are random, so no suggestion is typed through and every key misses.
"""

import argparse
import time
from pathlib import Path
from statistics import fmean, median
from typing import Any

import psutil

from benchmarks.servers import Server, our_server
from benchmarks.typist import choose_passages
from benchmarks.vocabularies import DEFAULT_MODELS, random_model
from copilot_proxy.clients.bench.passages import TypingPassage
from copilot_proxy.clients.bench.typist import request_at

NUM_STEPS_TIMED = 16
CHARACTERS_ABOVE = 400  # fits a first window, so that no prefetch runs beside the keys


def ask(server: Server, body: dict[str, object]) -> tuple[float, Any]:
    started_at = time.perf_counter()
    reply = server.http.post("/v1/completions", json=body | {"temperature": 0}).raise_for_status()
    return 1000 * (time.perf_counter() - started_at), reply.json()["usage"]


def measure(server: Server, passages: list[TypingPassage]) -> dict[str, float]:
    waits, num_read, steps, line_starts = [], [], [], []
    for passage in passages:
        start, end = passage.lines[0]
        top = passage.text.find("\n", start - CHARACTERS_ABOVE, start) + 1
        for cursor in range(end - start):
            body = request_at(passage, start, cursor) | {"max_tokens": 1, "min_confidence": 0}
            body["prompt"] = passage.text[top : start + cursor]
            wait, usage = ask(server, body)
            if cursor:
                waits.append(wait)
                cached = usage["prompt_tokens_details"]["cached_tokens"]
                num_read.append(usage["prompt_tokens"] - cached)
            else:
                line_starts.append(wait)
        plain = {"prompt": body["prompt"], "raw": True}
        _, short, long = (
            ask(server, plain | {"max_tokens": n})[0] for n in (1, 1, NUM_STEPS_TIMED + 1)
        )
        steps.append((long - short) / NUM_STEPS_TIMED)
    return {
        "keys": len(waits),
        "ms a miss": fmean(waits),
        "ms a decode step": median(steps),
        "steps a miss": fmean(waits) / median(steps),
        "tokens read": fmean(num_read),
        "ms for a new file": median(line_starts),
        "MB": psutil.Process(server.pid).memory_info().rss / 1e6,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", type=Path, help="a checkout of the release")
    parser.add_argument("--files", type=int, default=5)
    options = parser.parse_args()

    model, passages = (
        random_model("qwen2", DEFAULT_MODELS),
        choose_passages("reported", options.files, 0),
    )
    for name, checkout in {"ours": None, "release": options.release}.items():
        if name == "ours" or checkout:
            with our_server(model, checkout=checkout) as server:
                figures = measure(server, passages).items()
            print(f"{name}:", ", ".join(f"{label} {value:.1f}" for label, value in figures))


if __name__ == "__main__":
    main()

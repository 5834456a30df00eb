"""What an unloaded server holds, and how long its next answer takes, beside starting it anew."""

import argparse
import os
import time
from pathlib import Path
from statistics import median

import psutil

from benchmarks.servers import Server, our_server
from benchmarks.typist import choose_passages
from benchmarks.vocabularies import DEFAULT_MODELS, random_model
from copilot_proxy.clients.bench.passages import TypingPassage
from copilot_proxy.clients.bench.typist import request_at
from copilot_proxy.service.launch import HUGE_PAGES
from copilot_proxy.service.running import running_servers

IDLE_SECONDS = 2
CHARACTERS_ABOVE = 600  # fills a first window, and leaves little to be prefetched
NUM_TOKENS = 4  # a usual suggestion; random weights would never end one


def seconds_to_answer(server: Server, passage: TypingPassage) -> float:
    body = request_at(passage, passage.lines[0][0], 1)
    body |= {"prompt": str(body["prompt"])[-CHARACTERS_ABOVE:], "suffix": "\n"}
    body |= {"max_tokens": NUM_TOKENS, "min_confidence": 0, "temperature": 0}
    started_at = time.perf_counter()
    server.http.post("/v1/completions", json=body).raise_for_status()
    return time.perf_counter() - started_at


def megabytes_of(server: Server) -> float:
    return psutil.Process(server.pid).memory_info().rss / 1e6


def wait_until_unloaded(server: Server) -> None:
    while not any(r.pid == server.pid and r.state == "unloaded" for r in running_servers()):
        server.http.get("/health").raise_for_status()
        time.sleep(0.1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="instead of the default model's shape")
    parser.add_argument("--workspace", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    os.environ.update(HUGE_PAGES | os.environ)  # as `start` and the service run it
    model = options.model or random_model("qwen2", DEFAULT_MODELS)
    flags = ["--unload-after", IDLE_SECONDS / 60]
    flags += ["--workspace", options.workspace] if options.workspace else []
    # Each is another file, as an answer that the server remembers needs no model.
    first, *passages = choose_passages("reported", 2 * options.rounds + 1, 0)
    started_at = time.perf_counter()
    with our_server(model, *flags) as server:
        os.environ["XDG_STATE_HOME"] = server.state_home  # where its record says that it unloaded
        seconds_to_answer(server, first)
        anew, loaded = time.perf_counter() - started_at, megabytes_of(server)
        sizes, waits, usual = [], [], []
        for passage, another in zip(passages[::2], passages[1::2], strict=True):
            wait_until_unloaded(server)
            sizes.append(megabytes_of(server))
            waits.append(seconds_to_answer(server, passage))
            usual.append(seconds_to_answer(server, another))
    print(f"MB loaded: {loaded:.0f}; unloaded:", *(f"{size:.0f}" for size in sizes))
    for state, seconds in ("Unloaded", waits), ("Loaded", usual):
        print(f"{state}: an answer in {median(seconds):.2f} s, at worst {max(seconds):.2f}")
    print(f"Starting anew: {anew:.2f} s, {anew / median(waits):.1f} times as long")


if __name__ == "__main__":
    main()

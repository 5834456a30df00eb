"""The traces that wait for each answer, beside llama-server on the same GGUF and threads."""

import argparse
import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

from benchmarks.servers import Server, llama_server, our_server
from copilot_proxy.clients.bench.traces import TRACES, choose_traces, replay, summarise
from copilot_proxy.clients.evaluation.client import CompletionClient
from copilot_proxy.clients.evaluation.report import print_table
from copilot_proxy.clients.evaluation.scoring import Summary
from copilot_proxy.config.optimizations import ALL_OPTIMIZATIONS
from copilot_proxy.model_store import ModelStore
from copilot_proxy.settings import load_settings

OURS, PEER = "copilot-proxy", "llama-server"
CONTEXT = 8192
NO_BUDGET = ["--latency-budget", "0"]
OUR_SIDES = {
    OURS: [],
    "unoptimized": ["--without", ",".join(ALL_OPTIMIZATIONS), *NO_BUDGET],
    "no-budget": NO_BUDGET,
    **{f"no-{name}": ["--without", name] for name in sorted(ALL_OPTIMIZATIONS)},
}
NGRAMS = "--spec-type ngram-simple --spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m 4"
PEER_SIDES = {
    PEER: "-fa on --cache-reuse 256 -np 1",
    "peer-slots": "-fa on --cache-reuse 256",
    "peer-no-flash": "-fa off --cache-reuse 256 -np 1",
    "peer-ngrams": f"-fa on --cache-reuse 256 -np 1 {NGRAMS}",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    sides = [*OUR_SIDES, *PEER_SIDES]
    parser.add_argument("--sides", nargs="+", choices=sides, default=[OURS, PEER])
    parser.add_argument("--traces", nargs="+", choices=TRACES, default=["typing"])
    parser.add_argument("--llama-server", default="llama-server", help="the peer's program")
    parser.add_argument("--model", default="smollm2-135m")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--files", type=int)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    gguf = ModelStore(load_settings({}).cache_dir).get(options.model).path
    threads = ["--threads", options.threads]
    ours = partial(our_server, gguf, *threads)
    peer = partial(llama_server, options.llama_server, gguf, *threads, "-c", CONTEXT)
    start: dict[str, Callable[[], AbstractContextManager[Server]]] = {
        **{side: partial(ours, *flags) for side, flags in OUR_SIDES.items()},
        **{side: partial(peer, *flags.split()) for side, flags in PEER_SIDES.items()},
    }
    traces = choose_traces(options.traces, None, seed=options.seed, num_files=options.files)
    for trace, keys in traces.items():
        rows: dict[str, Summary] = {}
        for side in options.sides:
            with start[side]() as server:
                waits = asyncio.run(
                    replay(CompletionClient(server.url, sends_suffix=side in OUR_SIDES), keys)
                )
            rows[side] = summarise(waits)
        print(f"{options.model}, {trace}")
        print_table(rows)
        _print_ratios(rows)


def _print_ratios(rows: dict[str, Summary]) -> None:
    for side in rows.keys() - {OURS} if OURS in rows else ():
        names = "mean_ms", "p90_ms", "new_file_ms"
        ratios = (
            f"{name} {(rows[side][name] or 0) / (rows[OURS][name] or 1):.1f}" for name in names
        )
        print(f"{side} / {OURS}: {', '.join(ratios)}", flush=True)


if __name__ == "__main__":
    main()

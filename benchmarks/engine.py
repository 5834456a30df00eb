"""The embedded engine beside llama-server and transformers, on one model in one run."""

import argparse
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.table import Table

from benchmarks.servers import Server, llama_server, our_server
from benchmarks.timing import Timing, resident_megabytes, throughput, time_stream
from benchmarks.transformers_peer import transformers_peer
from copilot_proxy.catalogue import find_entry
from copilot_proxy.engines.embedded.llama import LlamaModel
from copilot_proxy.engines.embedded.machine import usable_cores
from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.model_store import ModelStore
from copilot_proxy.settings import load_settings

CONTEXT, SLOTS = 2048, 4
LONG_PROMPT, SHORT_PROMPT, CACHED_PROMPT, NEW_TOKENS = 1024, 16, 1500, 64
OURS = "copilot-proxy"
# Real code that every Python has, and that we did not write.
SOURCE = Path(argparse.__file__).read_text()


class Benchmark:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.results: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        self._tokenizer = tokenizer
        self._ids = tokenizer.encode(SOURCE)
        self._random = random.Random(0)
        self.end_id = min(tokenizer.end_ids)

    def new_prompt(self, length: int) -> list[int]:
        """A random first token keeps every cache cold."""
        start = self._random.randrange(len(self._ids) - length)
        first_id = self._random.randrange(len(self._tokenizer.pieces))
        return [first_id, *self._ids[start : start + length - 1]]

    def one_stream(self, side: str, timing: Timing) -> None:
        self.results["cold prompt reading, tokens/s"][side].append(timing.reading_speed)
        self.results["generation, tokens/s"][side].append(timing.generation_speed)

    def concurrency(self, side: str, server: Server) -> None:
        for count in (1, SLOTS):
            prompts = [self.new_prompt(SHORT_PROMPT) for _ in range(count)]
            speed = throughput(server, prompts, NEW_TOKENS, self.end_id)
            self.results[f"{count} at once, tokens/s"][side].append(speed)

    def own_time(self, server: Server) -> float:
        """Median milliseconds for a text prompt's first token, when no forward pass is needed."""
        text = self._tokenizer.decode(self._ids[:CACHED_PROMPT]).decode()
        body = {"prompt": text, "max_tokens": 1, "temperature": 0, "raw": True}
        seconds = []
        for _ in range(101):
            started_at = time.perf_counter()
            usage = server.http.post("/v1/completions", json=body).json()["usage"]
            seconds.append(time.perf_counter() - started_at)
        if usage["prompt_tokens_details"]["cached_tokens"] < CACHED_PROMPT:
            raise RuntimeError(f"the prompt was not cached: {usage}")
        return 1000 * statistics.median(seconds[1:])

    def report(self) -> Table:
        table = Table("Measure", "Side", "Best", "Worst", "Ours / theirs", box=None)
        for measure, sides in self.results.items():
            for side, values in sides.items():
                ratio = "" if side == OURS else f"{max(sides[OURS]) / max(values):.2f}"
                table.add_row(measure, side, f"{max(values):.1f}", f"{min(values):.1f}", ratio)
        return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llama-server", default="llama-server", help="the peer's program")
    parser.add_argument("--model", default="smollm2-360m", choices=["smollm2-135m", "smollm2-360m"])
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    entry = find_entry(options.model)
    assert entry
    gguf = ModelStore(load_settings({}).cache_dir).get(entry.name).path
    benchmark = Benchmark(LlamaModel(gguf, use_gpu=False).read_tokenizer())
    shared = "--threads", options.threads
    with ExitStack() as stack:
        our_flags = *shared, "--context", CONTEXT, "--slots", SLOTS, "--device", "cpu"
        servers = {OURS: stack.enter_context(our_server(gguf, *our_flags))}
        for attention in ("on", "off"):
            flags = *shared, "-c", CONTEXT * SLOTS, "-np", SLOTS, "-ngl", 0, "-fa", attention
            peer = llama_server(options.llama_server, gguf, *flags, "--cache-reuse", 256)
            servers[f"llama-server -fa {attention}"] = stack.enter_context(peer)
        reference = stack.enter_context(transformers_peer(entry.repo_id, options.threads))
        timers: dict[str, Callable[[list[int], int], Timing]] = {
            side: partial(time_stream, server, end_id=benchmark.end_id)
            for side, server in servers.items()
        }
        timers["transformers fp32"] = reference.time

        for number in range(options.rounds):
            prompt = benchmark.new_prompt(LONG_PROMPT)
            for side in list(timers)[:: -1 if number % 2 else 1]:
                benchmark.one_stream(side, timers[side](prompt, NEW_TOKENS))
                if side in servers:
                    benchmark.concurrency(side, servers[side])

        full_prompt = benchmark.new_prompt(CONTEXT - 8)
        for side, pid in (OURS, servers[OURS].pid), ("transformers fp32", reference.pid):
            timers[side](full_prompt, 7)
            benchmark.results["resident memory, MB"][side].append(resident_megabytes(pid))
        own_time = benchmark.own_time(servers[OURS])

    Console(width=100).print(benchmark.report())
    one, four = (max(benchmark.results[f"{n} at once, tokens/s"][OURS]) for n in (1, SLOTS))
    print(f"{SLOTS} streams / one stream: {four / one:.2f}")
    print(f"Round trip for a cached {CACHED_PROMPT}-token prompt: {own_time:.2f} ms")


if __name__ == "__main__":
    main()

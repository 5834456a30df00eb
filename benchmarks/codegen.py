"""CodeGen-350M's shape, converted and served, beside transformers fp32 and CTranslate2 int8.

Needs `pip install ctranslate2`.
"""

import argparse
import random
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from pathlib import Path

from rich.console import Console
from rich.table import Table

from benchmarks.codegen_checkpoint import END_ID, SHAPES, write_checkpoint
from benchmarks.servers import our_server
from benchmarks.timing import Timing, time_stream
from benchmarks.transformers_peer import transformers_peer
from converter.convert import convert_to_gguf
from copilot_proxy.engines.embedded.machine import usable_cores

PROMPT_TOKENS, NEW_TOKENS = 1024, 64
PEERS = ("transformers fp32", "CTranslate2 int8")

Timer = Callable[[list[int], int], Timing]


def ctranslate2_timer(checkpoint: Path, out: Path, threads: int) -> Timer:
    from tokenizers import Tokenizer

    ctranslate2 = import_module("ctranslate2")
    if not out.exists():
        converter = ctranslate2.converters.TransformersConverter(str(checkpoint))
        converter.convert(str(out), quantization="int8")
    generator = ctranslate2.Generator(str(out), compute_type="int8", intra_threads=threads)
    tokenizer = Tokenizer.from_file(str(checkpoint / "tokenizer.json"))

    def timer(prompt_ids: list[int], num_new: int) -> Timing:
        prompt = [tokenizer.id_to_token(token_id) for token_id in prompt_ids]
        sent_at = time.perf_counter()
        steps = generator.generate_tokens(prompt, min_length=num_new, max_length=num_new)
        times = [time.perf_counter() for _ in steps]
        return Timing(len(prompt), len(times), sent_at, times[0], times[-1])

    return timer


def report(title: str, speeds: dict[str, list[float]]) -> Table:
    table = Table(title, "Best", "Worst", *(f"/ {peer}" for peer in PEERS), box=None)
    for side, values in speeds.items():
        ratios = (f"{max(values) / max(speeds[peer]):.2f}" for peer in PEERS)
        table.add_row(side, f"{max(values):.1f}", f"{min(values):.1f}", *ratios)
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SHAPES, default="350M")
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        checkpoint = Path(scratch, "checkpoint")
        write_checkpoint(checkpoint, options.size)
        timers: dict[str, Timer] = {}
        for dtype in ("q8_0", "q4_0"):
            gguf = convert_to_gguf(str(checkpoint), Path(scratch, dtype), dtype)
            flags = "--threads", options.threads, "--device", "cpu"
            server = stack.enter_context(our_server(gguf, *flags))
            timers[f"copilot-proxy {dtype}"] = partial(time_stream, server, end_id=END_ID)
        timers[PEERS[0]] = stack.enter_context(
            transformers_peer(str(checkpoint), options.threads)
        ).time
        timers[PEERS[1]] = ctranslate2_timer(checkpoint, Path(scratch, "ct2"), options.threads)

        rng = random.Random(0)
        timings: dict[str, list[Timing]] = {side: [] for side in timers}
        for number in range(options.rounds):
            prompt = [rng.randrange(END_ID) for _ in range(PROMPT_TOKENS)]
            for side in list(timers)[:: -1 if number % 2 else 1]:
                timings[side].append(timers[side](prompt, NEW_TOKENS))

    generation = {side: [t.generation_speed for t in runs] for side, runs in timings.items()}
    reading = {side: [t.reading_speed for t in runs] for side, runs in timings.items()}
    console = Console(width=100)
    console.print(report("Generation, tokens/s", generation), "")
    console.print(report("Prompt reading, tokens/s", reading))


if __name__ == "__main__":
    main()

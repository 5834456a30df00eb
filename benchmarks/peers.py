"""Prefill, decoding and memory beside llama-server and CTranslate2, on three shapes in one run.

Needs `pip install ctranslate2`. Decoding is penalised for repeating itself, so that drafts cannot
flatter it; `benchmarks.speculation` measures those.
"""

import argparse
import random
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.codegen import Timer, ctranslate2_timer
from benchmarks.codegen_checkpoint import END_ID, write_checkpoint
from benchmarks.servers import llama_server, our_server
from benchmarks.timing import Timing, resident_megabytes, time_stream
from benchmarks.vocabularies import DEFAULT_MODELS, random_model
from converter.convert import convert_to_gguf
from copilot_proxy.engines.embedded.sizing import DEFAULT_SLOTS
from copilot_proxy.model_store import ModelStore
from copilot_proxy.settings import load_settings

PROMPT_TOKENS, NEW_TOKENS, CONTEXT = 1024, 32, 2048
PAUSE_SECONDS = 1  # or our server would leave a core to the peer that has just finished
CODEGEN, QWEN_END_ID = "CodeGen-350M's shape", 151_643


def models(folder: Path) -> Iterator[tuple[str, Path, int]]:
    """Yields each model's name, file and end token."""
    yield "SmolLM2-360M", ModelStore(load_settings({}).cache_dir).get("smollm2-360m").path, 0
    yield "Qwen2.5-Coder-0.5B's shape", random_model("qwen2", DEFAULT_MODELS), QWEN_END_ID
    if not (path := folder / "q8_0/model.gguf").exists():
        write_checkpoint(folder / "checkpoint", "350M")
        convert_to_gguf(str(folder / "checkpoint"), path.parent, "q8_0")
    yield CODEGEN, path, END_ID


def compare(name: str, path: Path, end_id: int, options: argparse.Namespace) -> None:
    threads = "--threads", options.threads
    ours = partial(our_server, path, *threads, "--device", "cpu", "--context", CONTEXT)
    peer_flags = (
        *threads,
        "-c",
        CONTEXT * DEFAULT_SLOTS,
        "-np",
        DEFAULT_SLOTS,
        "-ngl",
        0,
        "-fa",
        "on",
    )
    starts = {"ours": ours(), "llama-server": llama_server(options.llama_server, path, *peer_flags)}
    if options.release:
        starts["release"] = ours(checkout=options.release)
    with ExitStack() as stack:
        servers = {side: stack.enter_context(start) for side, start in starts.items()}
        timers: dict[str, Timer] = {
            side: partial(time_stream, server, end_id=end_id, frequency_penalty=2)
            for side, server in servers.items()
        }
        if name == CODEGEN:
            checkpoint, converted = options.keep / "checkpoint", options.keep / "ct2"
            timers["CTranslate2 int8"] = ctranslate2_timer(checkpoint, converted, options.threads)
        timings: dict[str, list[Timing]] = {side: [] for side in timers}
        for number in range(options.rounds):
            prompt = random.Random(number).choices(range(1000, 40_000), k=PROMPT_TOKENS)
            for side in list(timers)[:: -1 if number % 2 else 1]:
                time.sleep(PAUSE_SECONDS)
                timings[side].append(timers[side](prompt, NEW_TOKENS))
        print(f"{name}: median tokens a second (range)")
        for side, runs in timings.items():
            prefill = _summary([run.reading_speed for run in runs])
            decoding = _summary([run.generation_speed for run in runs])
            memory = f", {resident_megabytes(servers[side].pid):.0f} MB" if side in servers else ""
            print(f"  {side}: prefill {prefill}, decoding {decoding}{memory}", flush=True)


def _summary(speeds: list[float]) -> str:
    return f"{median(speeds):.1f} ({min(speeds):.1f} to {max(speeds):.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, required=True, help="a folder for CodeGen's files")
    parser.add_argument("--llama-server", default="llama-server", help="the peer's program")
    parser.add_argument("--release", type=Path, help="a checkout to compare with")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for name, path, end_id in models(options.keep):
        compare(name, path, end_id, options)


if __name__ == "__main__":
    main()

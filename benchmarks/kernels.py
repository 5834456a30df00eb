"""Our kernels beside llama.cpp's own, for each instruction set that this CPU has.

Each kernel is timed alone, by one thread's CPU time. A whole model then gives the speed on two
threads, and the distance from the float model.
"""

import argparse
import ctypes
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.tuning import PROMPT_TOKENS, milliseconds, prefill_speed
from converter.convert import convert_to_gguf
from copilot_proxy.catalogue import find_entry
from copilot_proxy.engines.embedded.kernels.library import load, supported_instruction_sets
from copilot_proxy.engines.embedded.kernels.operations import BLOCK, Q8_0, Floats, Operation
from copilot_proxy.engines.embedded.llama import LlamaContext, LlamaModel, Span
from copilot_proxy.engines.embedded.sampling import log_softmax
from copilot_proxy.model_store import ModelStore
from copilot_proxy.settings import load_settings

ROWS, COLUMNS, HEADS, KV_HEADS, HEAD_SIZE = 4864, 896, 14, 2, 64  # the default model's
KEYS, CHUNK, PASSAGE_TOKENS, ROUNDS, MODEL_ROUNDS = 1024, 64, 256, 20, 7
LIBRARY = Path(argparse.__file__).parent

Libraries = dict[str, ctypes.CDLL]


def each_side(libraries: Libraries) -> Iterator[str]:
    """Enables one library at a time, after a turn with none."""
    yield "llama.cpp"
    for name, library in libraries.items():
        library.kernels_enable(True)
        yield name
        library.kernels_enable(False)


def print_speeds(libraries: Libraries, num_tokens: int) -> None:
    random = np.random.default_rng(0)
    weights = np.ones((ROWS, COLUMNS // BLOCK), Q8_0)
    activations = random.standard_normal((num_tokens, COLUMNS), np.float32)
    q = random.standard_normal((1, num_tokens, HEADS, HEAD_SIZE), np.float32)
    k, v = random.standard_normal((2, 1, KEYS, KV_HEADS, HEAD_SIZE)).astype(np.float16)
    mask = np.zeros((1, num_tokens, KEYS), np.float16)
    cases: dict[str, tuple[Callable[[Operation], object], int]] = {
        "matrix": (lambda op: op.matmul(weights, activations), ROWS * activations.size),
        "attention": (lambda op: op.attention(q, k, v, mask, HEAD_SIZE**-0.5), 2 * KEYS * q.size),
    }
    for name, (define, num_products) in cases.items():
        with Operation(next(iter(libraries.values()))) as operation:
            define(operation)
            best = {side: _best_seconds(operation) for side in each_side(libraries)}
        speeds = (f"{side} {num_products / seconds / 1e9:.1f}" for side, seconds in best.items())
        print(f"{name}, {num_tokens} tokens, billion multiply-adds a second:", ", ".join(speeds))


def _best_seconds(operation: Operation) -> float:
    seconds = []
    for _ in range(ROUNDS):
        started_at = time.thread_time()
        operation.run(1)
        seconds.append(time.thread_time() - started_at)
    return min(seconds)


def print_model_speeds(libraries: Libraries, model: LlamaModel) -> None:
    context = LlamaContext(
        model, context_length=2 * PROMPT_TOKENS, num_slots=1, batch_size=CHUNK, num_threads=2
    )
    speeds: dict[str, list[tuple[float, float]]] = {side: [] for side in each_side(libraries)}
    for _ in range(MODEL_ROUNDS):
        for side in each_side(libraries):
            prefill = prefill_speed(context, CHUNK)
            steps = [milliseconds(context, PROMPT_TOKENS, 1, 1) for _ in range(ROUNDS)]
            speeds[side].append((prefill, 1000 / fmean(steps)))
    context.close()
    for side, rounds in speeds.items():
        prefill, decoding = np.median(rounds, axis=0)
        print(f"{side}, tokens a second: prefill {prefill:.0f}, steps {decoding:.1f}")


def read(model: LlamaModel, token_ids: list[int]) -> Floats:
    """Returns the log-probabilities after each token."""
    context = LlamaContext(
        model, context_length=PASSAGE_TOKENS, num_slots=1, batch_size=CHUNK, num_threads=1
    )
    starts = range(0, len(token_ids), CHUNK)
    spans = (Span(0, start, token_ids[start : start + CHUNK], CHUNK) for start in starts)
    logprobs = np.array([log_softmax(row) for span in spans for row in context.decode([span])[0]])
    context.close()
    return logprobs


def print_divergence(libraries: Libraries, model: LlamaModel, name: str, num_files: int) -> None:
    entry = find_entry(name)
    assert entry
    with tempfile.TemporaryDirectory() as scratch:
        path = convert_to_gguf(entry.repo_id, Path(scratch, "fp32"), "fp32")
        exact = LlamaModel(path, use_gpu=False)
    divergences: dict[str, list[float]] = {side: [] for side in each_side(libraries)}
    files = sorted(path for path in LIBRARY.glob("*.py") if path.stat().st_size > 20_000)
    for file in files[:num_files]:
        token_ids = model.tokenize(file.read_text(encoding="utf-8")[10_000:])[:PASSAGE_TOKENS]
        truth = read(exact, token_ids)
        for side in each_side(libraries):
            terms = np.exp(truth) * (truth - read(model, token_ids))
            divergences[side].append(float(terms.sum(1).mean()))
    theirs = np.array(divergences["llama.cpp"])
    for side, values in divergences.items():
        ratio = np.mean(values) / theirs.mean()
        margin = 2 * np.std(values - ratio * theirs, ddof=1) / theirs.mean() / num_files**0.5
        print(f"Mean KL divergence, {side}: {np.mean(values):.5f} ({ratio:.2f} ± {margin:.2f}x)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="smollm2-135m", choices=["smollm2-135m", "smollm2-360m"])
    parser.add_argument("--files", type=int, default=20, help="of Python's library, for KL")
    options = parser.parse_args()

    libraries = {each.name: load(each) for each in supported_instruction_sets()}
    for num_tokens in 1, 8, CHUNK:
        print_speeds(libraries, num_tokens)
    path = ModelStore(load_settings({}).cache_dir).get(options.model).path
    model = LlamaModel(path, use_gpu=False)
    print_model_speeds(libraries, model)
    print_divergence(libraries, model, options.model, options.files)


if __name__ == "__main__":
    main()

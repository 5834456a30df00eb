"""Compares a library's kernels with numpy. Run it as a child process, with the library's path."""

import ctypes
import sys

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from copilot_proxy.engines.embedded.kernels.operations import BLOCK, Q8_0, Floats, Operation

TOLERANCE = 1e-4  # relative to the largest result


def matmul_error(
    library: ctypes.CDLL, random: Generator, *, rows: int, blocks: int, tokens: int, threads: int
) -> float:
    weights = np.empty((rows, blocks), Q8_0)
    weights["scale"] = random.uniform(-1, 1, (rows, blocks))
    weights["values"] = random.integers(-128, 128, (rows, blocks, BLOCK))
    # Every kernel quantizes these without rounding, so that no fault can hide in the tolerance.
    steps = random.integers(-63, 64, (tokens, blocks, BLOCK))
    steps[..., :2] = 127, 0
    activations = (steps * random.uniform(-1, 1, (tokens, blocks, 1))).reshape(tokens, -1)
    matrix = weights["values"] * weights["scale"][..., None].astype(np.float64)
    with Operation(library) as operation:
        operation.matmul(weights, activations.astype(np.float32))
        return _error(operation, threads, activations @ matrix.reshape(rows, -1).T)


def attention_error(
    library: ctypes.CDLL,
    random: Generator,
    *,
    streams: int,
    tokens: int,
    keys: int,
    kv_heads: int,
    group: int,
    size: int,
    window: int,
    threads: int,
) -> float:
    """Each of `group` query heads shares a KV head, and each token sees `window` keys at most."""
    q = 3 * random.standard_normal((streams, tokens, kv_heads * group, size), np.float32)
    k, v = random.standard_normal((2, streams, keys, kv_heads, size)).astype(np.float16)
    positions = random.integers(keys - tokens + 1, size=(streams, 1)) + np.arange(tokens)
    ages = positions[..., None] - np.arange(keys)
    mask = np.where((ages >= 0) & (ages < window), 0, -np.inf).astype(np.float16)

    keys_by_head, values_by_head = (x.repeat(group, 2).astype(np.float64) for x in (k, v))
    scores = np.einsum("sqhd,skhd->sqhk", q, keys_by_head) * size**-0.5 + mask[:, :, None]
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    weights /= weights.sum(-1, keepdims=True)
    with Operation(library) as operation:
        operation.attention(q, k, v, mask, size**-0.5)
        return _error(operation, threads, np.einsum("sqhk,skhd->sqhd", weights, values_by_head))


def _error(operation: Operation, num_threads: int, expected: NDArray[np.float64]) -> float:
    if not operation.is_covered:
        return np.inf
    result: Floats = operation.run(num_threads)
    return float(np.abs(result - expected).max() / np.abs(expected).max())


def _check(library: ctypes.CDLL) -> None:
    # The sizes reach every shape of tile, and every remainder.
    random = np.random.default_rng(0)
    errors = {
        name: matmul_error(library, random, rows=99, blocks=3, tokens=tokens, threads=2)
        for name, tokens in {"matrix": 7, "narrow matrix": 2}.items()
    }
    shape = {"streams": 2, "tokens": 5, "keys": 192, "kv_heads": 1, "group": 2, "size": 80}
    errors["attention"] = attention_error(library, random, **shape, window=100, threads=2)
    for name, error in errors.items():
        if not error <= TOLERANCE:  # also for NaN
            sys.exit(f"the {name} kernel has a relative error of {error:.2g}")


if __name__ == "__main__":
    import llama_cpp  # noqa: F401 (it loads the ggml libraries that the server will use)

    kernels = ctypes.CDLL(sys.argv[1])
    kernels.kernels_enable(True)
    _check(kernels)

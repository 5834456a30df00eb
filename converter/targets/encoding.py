"""Turns an array into bytes a block of rows at a time, on several cores, in bounded memory."""

import math
import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import gguf
import numpy as np

from converter.checkpoint.tensor import Array
from converter.errors import ConversionError

GGML_TYPES = {
    "fp32": gguf.GGMLQuantizationType.F32,
    "fp16": gguf.GGMLQuantizationType.F16,
    "q8_0": gguf.GGMLQuantizationType.Q8_0,
    "q4_0": gguf.GGMLQuantizationType.Q4_0,
}
QUANT_BLOCK = 32

_BLOCK_ELEMENTS = 1 << 19
_HALF_EXPONENT = 0x7C00
_WORKERS = min(os.cpu_count() or 1, 8)


def encoded_size(shape: tuple[int, ...], dtype: str) -> int:
    elements, size = gguf.GGML_QUANT_SIZES[GGML_TYPES[dtype]]
    return math.prod(shape) // elements * size


def encode(array: Array, dtype: str, origin: str) -> Iterator[memoryview]:
    """Yield the array's bytes in C order. `origin` names the tensor in an error."""
    rows = max(_BLOCK_ELEMENTS * len(array) // array.size, 1)
    pending: deque[Future[memoryview]] = deque()
    with ThreadPoolExecutor(_WORKERS) as pool:
        for start in range(0, len(array), rows):
            pending.append(pool.submit(_encode_block, array[start : start + rows], dtype, origin))
            if len(pending) > 2 * _WORKERS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _encode_block(block: Array, dtype: str, origin: str) -> memoryview:
    if block.strides[0] < block.strides[-1]:
        # Transposing is eight times faster once the scattered columns are together in the cache.
        block = block.copy(order="F")
    with np.errstate(all="ignore"):
        encoded = floats = np.ascontiguousarray(
            block, np.float16 if dtype == "fp16" else np.float32
        )
        if dtype in ("q8_0", "q4_0"):
            encoded = gguf.quantize(floats, GGML_TYPES[dtype])
            _, size = gguf.GGML_QUANT_SIZES[GGML_TYPES[dtype]]
            floats = encoded.reshape(-1, size).view(np.float16)[:, 0]  # each block's scale
    if not _all_finite(floats):
        raise ConversionError(
            f"tensor {origin} holds NaN, infinity or a value too large for {dtype}"
        )
    return encoded.reshape(-1).view(np.uint8).data


def _all_finite(floats: Array) -> bool:
    if floats.dtype == np.float16:  # numpy's own test is ten times slower for halves
        return bool((floats.view(np.uint16) & _HALF_EXPONENT).max() < _HALF_EXPONENT)
    return bool(np.isfinite(floats).all())

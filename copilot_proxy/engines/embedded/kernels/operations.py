"""Runs single ggml operations on numpy arrays, to check and to time a library of kernels."""

import ctypes
import math
from contextlib import ExitStack
from ctypes import c_bool, c_float, c_int, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Halves = NDArray[np.float16]

BLOCK = 32
Q8_0 = np.dtype([("scale", np.float16), ("values", np.int8, BLOCK)])
_GGML_TYPES = {np.dtype(np.float32): 0, np.dtype(np.float16): 1, Q8_0: 8}
_GRAPH_BYTES = 2**20


class _InitParams(ctypes.Structure):
    _fields_ = ("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool)


class Operation:
    """One operation with its inputs. Use it in a `with` block, which frees them."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library, self._cleanup = library, ExitStack()
        self._shape: tuple[int, ...] = ()
        self._result = self._graph = c_void_p()

    def __enter__(self) -> "Operation":
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def is_covered(self) -> bool:
        """Whether one of the library's kernels computes it."""
        self._library.kernels_cover.restype = c_bool
        return bool(self._library.kernels_cover(self._result))

    def matmul(self, weights: NDArray[np.void], activations: Floats) -> "Operation":
        """Weights are Q8_0 by (row, block); activations are by (token, column)."""
        inputs = self._tensor(weights), self._tensor(activations)
        return self._define("mul_mat", (len(activations), len(weights)), *inputs)

    def attention(self, q: Floats, k: Halves, v: Halves, mask: Halves, scale: float) -> "Operation":
        """Arrays are by (stream, position, head, dimension); the mask by (stream, query, key)."""
        views = self._context(_GRAPH_BYTES)
        inputs = [self._call("permute", views, self._tensor(x), 0, 2, 1, 3) for x in (q, k, v)]
        inputs.append(self._tensor(mask[:, None]))
        return self._define("flash_attn_ext", q.shape, *inputs, *map(c_float, (scale, 0, 0)))

    def run(self, num_threads: int) -> Floats:
        backend = self._call("backend_cpu_init")
        self._call("backend_cpu_set_n_threads", backend, c_int(num_threads))
        self._call("backend_graph_compute", backend, self._graph)
        self._call("backend_free", backend)
        result = np.empty(self._shape, np.float32)
        ctypes.memmove(result.ctypes.data, self._call("get_data", self._result), result.nbytes)
        return result

    def _define(self, name: str, shape: tuple[int, ...], *arguments: object) -> "Operation":
        self._shape = shape
        self._result = self._call(name, self._room_for(4 * math.prod(shape)), *arguments)
        self._graph = self._call("new_graph", self._context(_GRAPH_BYTES))
        self._call("build_forward_expand", self._graph, self._result)
        return self

    def _tensor(self, array: NDArray[Any]) -> c_void_p:
        array = np.ascontiguousarray(array)
        sizes = (c_int64 * array.ndim)(*reversed(array.shape))
        sizes[0] *= BLOCK if array.dtype == Q8_0 else 1
        context = self._room_for(array.nbytes)
        tensor = self._call("new_tensor", context, _GGML_TYPES[array.dtype], array.ndim, sizes)
        ctypes.memmove(self._call("get_data", tensor), array.ctypes.data, array.nbytes)
        return tensor

    def _room_for(self, num_bytes: int) -> c_void_p:
        """Allocates a context that one tensor fills, so that a sanitizer sees any overrun."""
        return self._context(self._library.ggml_tensor_overhead() + num_bytes)

    def _context(self, num_bytes: int) -> c_void_p:
        context = self._call("init", _InitParams(num_bytes))
        self._cleanup.callback(self._call, "free", context)
        return context

    def _call(self, name: str, *arguments: object) -> c_void_p:
        function = getattr(self._library, f"ggml_{name}")
        function.restype = c_void_p
        return c_void_p(function(*arguments))

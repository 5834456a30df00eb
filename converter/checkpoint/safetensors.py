"""Lists the tensors in a safetensors file."""

from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors import SafetensorError, safe_open

from converter.checkpoint.tensor import Array, StoredTensor
from converter.errors import ConversionError

_DTYPES = {
    "F64": np.dtype("<f8"),
    "F32": np.dtype("<f4"),
    "F16": np.dtype("<f2"),
    "BF16": np.dtype(ml_dtypes.bfloat16),
    "I64": np.dtype("<i8"),
    "I32": np.dtype("<i4"),
    "I16": np.dtype("<i2"),
    "I8": np.dtype("i1"),
    "U8": np.dtype("u1"),
    "BOOL": np.dtype("?"),
}


def read_safetensors(path: Path) -> dict[str, StoredTensor]:
    try:
        with safe_open(path, "numpy") as file:
            slices = {name: file.get_slice(name) for name in file.offset_keys()}
    except SafetensorError:
        raise ConversionError(f"{path} is cut short, damaged, or not a safetensors file") from None
    tensors = {}
    for name, stored in slices.items():
        if (dtype := stored.get_dtype()) not in _DTYPES:
            raise ConversionError(f"tensor {name} has the unsupported type {dtype}")
        shape = tuple(stored.get_shape())
        tensors[name] = StoredTensor(path, _DTYPES[dtype], shape, partial(_load, path, name))
    return tensors


def _load(path: Path, name: str) -> Array:
    # With a map, the pages that were read would count as memory in use beside the copy.
    with safe_open(path, "numpy", backend="pread") as file:
        tensor: Array = file.get_tensor(name)
    return tensor

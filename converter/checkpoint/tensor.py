"""A tensor that stays on disk until it is needed."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]

# Each type as safetensors, torch and numpy name it.
_DTYPES = (
    ("F64", "DoubleStorage", np.dtype("<f8")),
    ("F32", "FloatStorage", np.dtype("<f4")),
    ("F16", "HalfStorage", np.dtype("<f2")),
    ("BF16", "BFloat16Storage", np.dtype(ml_dtypes.bfloat16)),
    ("I64", "LongStorage", np.dtype("<i8")),
    ("I32", "IntStorage", np.dtype("<i4")),
    ("I16", "ShortStorage", np.dtype("<i2")),
    ("I8", "CharStorage", np.dtype("i1")),
    ("U8", "ByteStorage", np.dtype("u1")),
    ("BOOL", "BoolStorage", np.dtype("?")),
)
SAFETENSORS_DTYPES = {name: dtype for name, _, dtype in _DTYPES}
TORCH_DTYPES = {name: dtype for _, name, dtype in _DTYPES}


@dataclass(frozen=True, slots=True)
class StoredTensor:
    path: Path
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    load: Callable[[], Array]

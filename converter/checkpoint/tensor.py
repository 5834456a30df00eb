"""A tensor that stays on disk until it is needed."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]


@dataclass(frozen=True, slots=True)
class StoredTensor:
    path: Path
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    load: Callable[[], Array]

"""How llama.cpp's threads wait for each other."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from copilot_proxy.engines.embedded.machine import usable_cores

FEW_CORES = 4


@contextmanager
def brief_spinning() -> Iterator[None]:
    """Shortens OpenMP's busy waiting if it is loaded inside this block. Children do not inherit it.

    By default its threads spin for milliseconds at each of a token's hundreds of barriers, so a
    compiler that takes one of a few cores can slow generation fiftyfold.
    """
    if usable_cores() > FEW_CORES or {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys():
        yield
        return
    os.environ["GOMP_SPINCOUNT"] = "300"
    try:
        yield
    finally:
        del os.environ["GOMP_SPINCOUNT"]

"""Which models to offer, and which of them fit this machine."""

from collections.abc import Sequence
from typing import NamedTuple

import psutil

from copilot_proxy.catalogue import CATALOGUE
from copilot_proxy.deploy.gpus.inventory import Gpu
from copilot_proxy.deploy.gpus.memory import (
    bytes_per_gpu,
    embedding_and_head_bytes,
    gib,
    weight_bytes,
)
from copilot_proxy.deploy.hardware import default_model
from copilot_proxy.settings import Settings


class Menu(NamedTuple):
    notes: dict[str, str]
    suggested: str


def embedded_menu(settings: Settings) -> Menu:
    """List every model. One larger than the suggested one may fit, but is too slow for typing."""
    memory = psutil.virtual_memory().total
    notes = {entry.name: _note(int(entry.gigabytes * 1e9), memory) for entry in CATALOGUE}
    return Menu(notes, default_model(settings).name)


def triton_menu(backend: str, gpus: Sequence[Gpu], num_gpus: int) -> Menu:
    """Suggests the largest multi-language CodeGen that fits the smallest of the GPUs."""
    memory = min((gpu.total_bytes for gpu in gpus if gpu.total_bytes), default=None)
    # CodeGen2 computes in fp32 on FasterTransformer, and transformers needs its own code for it.
    widths = {"codegen-": 2, "gpt-j": 2} | ({"codegen2": 4} if backend == "ft" else {})
    needs = {}
    for entry in CATALOGUE:
        for prefix, width in widths.items():
            if entry.name.startswith(prefix):
                replicated = embedding_and_head_bytes(entry, width) if backend == "ft" else 0
                needs[entry.name] = bytes_per_gpu(weight_bytes(entry, width), num_gpus, replicated)
    general = sorted((name for name in needs if name.endswith("-multi")), key=needs.__getitem__)
    fitting = [name for name in general if memory and needs[name] <= memory]
    notes = {name: _note(needed, memory) for name, needed in needs.items()}
    return Menu(notes, fitting[-1] if fitting else general[0])


def _note(needed: int, memory: int | None) -> str:
    verdict = "" if memory is None else "  fits" if needed <= memory else "  too large"
    return f"{gib(needed):>9}{verdict}"

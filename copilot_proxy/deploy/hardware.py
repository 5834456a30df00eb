"""Which model to serve when none is named: the largest that keeps up with typing here.

A suggestion takes about four decode steps and a key comes every 170 ms, so a step has 40 ms. A step
reads all the weights, so a CPU is judged by its measured memory bandwidth. The bounds for GPUs are
estimates.
"""

import logging
import platform
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

import psutil

from copilot_proxy.catalogue import DEFAULT_MODEL
from copilot_proxy.deploy.bandwidth import FEWEST_CORES, memory_bandwidth
from copilot_proxy.deploy.gpus.inventory import find_gpus
from copilot_proxy.deploy.tools import output_of
from copilot_proxy.engines.embedded import machine
from copilot_proxy.model_store import ModelStore
from copilot_proxy.settings import Settings

logger = logging.getLogger(__name__)

HardwareKind = Literal["small cpu", "cpu", "apple", "apple max", "gpu"]

# The least size for each, largest model first. The 3B is left out: its licence is for research.
_LEAST_SIZES: dict[HardwareKind, dict[str, int]] = {
    "small cpu": {},
    "cpu": {"qwen2.5-coder-1.5b": 70},  # 1.65 GB in 40 ms; a step reaches 60% of the bandwidth
    "apple": {"qwen2.5-coder-1.5b": 8},  # even a Pro reads too slowly for the 7B
    "apple max": {"qwen2.5-coder-7b": 36, "qwen2.5-coder-1.5b": 8},
    "gpu": {"qwen2.5-coder-14b": 32, "qwen2.5-coder-7b": 12, "qwen2.5-coder-1.5b": 4},
}
_WORDS = {
    "small cpu": "a {}-core CPU",
    "cpu": "a CPU that reads {} GB a second",
    "apple": "Apple silicon with {} GB",
    "apple max": "an Apple Max or Ultra with {} GB",
    "gpu": "a GPU with {} GB",
}
LEAST_FREE_BYTES = 4e9  # to begin using a larger model on a CPU
_GIB = 2**30


class Hardware(NamedTuple):
    kind: HardwareKind
    size: int  # in the unit that _WORDS names
    free_bytes: int  # of main memory

    def __str__(self) -> str:
        return _WORDS[self.kind].format(self.size)


class ModelChoice(NamedTuple):
    name: str
    reason: str


def announce_default(settings: Settings) -> str:
    choice = default_model(settings)
    logger.warning("Using %s, %s. --model names another.", *choice)
    return choice.name


def pull_model(settings: Settings) -> Path:
    """Fetch and prepare the model that `serve` would use."""
    store = ModelStore(settings.cache_dir)
    if settings.model is None:
        return store.get_default(announce_default(settings)).path
    return store.get(settings.model).path


def default_model(settings: Settings) -> ModelChoice:
    """Choose the model for this machine, without using the network."""
    store = ModelStore(settings.cache_dir)
    return choose_model(find_hardware(settings), lambda name: store.find(name) is not None)


def choose_model(hardware: Hardware, is_on_disk: Callable[[str], bool]) -> ModelChoice:
    sizes = _LEAST_SIZES[hardware.kind]
    best = next((name for name in sizes if hardware.size >= sizes[name]), DEFAULT_MODEL)
    if best != DEFAULT_MODEL:
        if is_on_disk(DEFAULT_MODEL):
            reason = f"which you have already; {hardware} could run {best}"
            return ModelChoice(DEFAULT_MODEL, reason)
        is_short = hardware.kind == "cpu" and hardware.free_bytes < LEAST_FREE_BYTES
        if is_short and not is_on_disk(best):
            return ModelChoice(DEFAULT_MODEL, f"as only {hardware.free_bytes / 1e9:.1f} GB is free")
    elif hardware.kind == "cpu" and not is_on_disk(best):
        for name in filter(is_on_disk, sizes):
            return ModelChoice(name, f"which you have already; {best} would suit {hardware}")
    return ModelChoice(best, f"the largest that should keep up with typing on {hardware}")


def find_hardware(settings: Settings) -> Hardware:
    free = machine.available_memory()
    if settings.device != "cpu" and _has_gpu_build():
        if (platform.system(), platform.machine()) == ("Darwin", "arm64"):
            chip = output_of("sysctl", "-n", "machdep.cpu.brand_string") or ""
            kind: HardwareKind = "apple max" if {"Max", "Ultra"} & {*chip.split()} else "apple"
            return Hardware(kind, round(psutil.virtual_memory().total / _GIB), free)
        if sizes := [gpu.total_bytes for gpu in find_gpus() if gpu.total_bytes]:
            return Hardware("gpu", round(min(sizes) / _GIB), free)
    cores = machine.usable_cores()
    if (cores := min(cores, settings.threads or cores)) < FEWEST_CORES:
        return Hardware("small cpu", cores, free)
    return Hardware("cpu", round(memory_bandwidth()), free)


def _has_gpu_build() -> bool:
    try:
        from copilot_proxy.engines.embedded.llama import has_gpu
    except (ImportError, OSError, RuntimeError):
        return True  # it is yet to be built, for the GPU that is found
    return has_gpu()

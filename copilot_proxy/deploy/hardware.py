"""Which model to serve when none is named: the largest that keeps up with typing here.

A suggestion takes about four decode steps and a key comes every 170 ms, so a step has 40 ms. The
bounds are estimates from that and from each model's size, and stay the same from run to run.
"""

import logging
import platform
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

import psutil

from copilot_proxy.catalogue import DEFAULT_MODEL
from copilot_proxy.deploy.gpus.inventory import find_gpus
from copilot_proxy.engines.embedded import machine
from copilot_proxy.model_store import ModelStore
from copilot_proxy.settings import Settings

logger = logging.getLogger(__name__)

HardwareKind = Literal["cpu", "apple", "gpu"]

# The least size for each, largest model first. The 3B is left out: its licence is for research.
_LEAST_SIZES: dict[HardwareKind, dict[str, int]] = {
    "cpu": {"qwen2.5-coder-1.5b": 8},
    "apple": {"qwen2.5-coder-7b": 36, "qwen2.5-coder-1.5b": 8},  # only the Pro and Max have 36
    "gpu": {"qwen2.5-coder-14b": 32, "qwen2.5-coder-7b": 12, "qwen2.5-coder-1.5b": 4},
}
_WORDS = {
    "cpu": "a {}-core CPU",
    "apple": "Apple silicon with {} GB",
    "gpu": "a GPU with {} GB",
}
LEAST_FREE_BYTES = 4e9  # to begin using a larger model on a CPU
_GIB = 2**30


class Hardware(NamedTuple):
    kind: HardwareKind
    size: int  # a CPU's cores, or the others' memory in GB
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
    return ModelChoice(best, f"the largest that should keep up with typing on {hardware}")


def find_hardware(settings: Settings) -> Hardware:
    free = machine.available_memory()
    if settings.device != "cpu" and _has_gpu_build():
        if (platform.system(), platform.machine()) == ("Darwin", "arm64"):
            return Hardware("apple", round(psutil.virtual_memory().total / _GIB), free)
        if sizes := [gpu.total_bytes for gpu in find_gpus() if gpu.total_bytes]:
            return Hardware("gpu", round(min(sizes) / _GIB), free)
    cores = machine.usable_cores()
    return Hardware("cpu", min(cores, settings.threads or cores), free)


def _has_gpu_build() -> bool:
    try:
        from copilot_proxy.engines.embedded.llama import has_gpu
    except (ImportError, OSError, RuntimeError):
        return True  # it is yet to be built, for the GPU that is found
    return has_gpu()

"""Chooses what llama.cpp is built for: a GPU that is present and has its toolkit, or the CPU."""

import os
import platform
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from copilot_proxy.deploy.gpus.inventory import find_gpus
from copilot_proxy.deploy.tools import output_of


@dataclass(frozen=True, slots=True)
class Backend:
    name: str
    # The build leaves libggml-<library>, which tells what an installed copy was built for.
    library: str
    cmake_flag: str
    cards: tuple[str, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)


CPU = Backend("CPU", "cpu", "-DGGML_METAL=OFF" if platform.system() == "Darwin" else "")
GPU_LIBRARIES = frozenset({"cuda", "hip", "metal", "vulkan"})
NO_GPU = "No CUDA, Metal, ROCm or Vulkan GPU was found."


class MissingToolkit(Exception):
    """There is a GPU, but not what is needed to build for it."""


def find_gpu_backend() -> tuple[Backend | None, list[str]]:
    """The best backend that can be built, and the fix for each better one that cannot."""
    fixes: list[str] = []
    for find in (_metal, _cuda, _rocm, _vulkan):
        try:
            if backend := find():
                return backend, fixes
        except MissingToolkit as error:
            fixes.append(str(error))
    return None, fixes


def _metal() -> Backend | None:
    if (platform.system(), platform.machine()) != ("Darwin", "arm64"):
        return None
    return Backend("Metal", "metal", "-DGGML_METAL=ON")


def _cuda() -> Backend | None:
    cards = tuple(gpu.name for gpu in find_gpus())
    if not cards:
        return None
    nvcc = os.environ.get("CUDACXX") or _find("nvcc", "CUDA_HOME", "/usr/local/cuda")
    if nvcc is None:
        raise MissingToolkit(f"To use the {cards[0]}, install the CUDA toolkit: nvcc is missing.")
    return Backend("CUDA", "cuda", "-DGGML_CUDA=ON", cards, {"CUDACXX": nvcc})


def _rocm() -> Backend | None:
    rocminfo = _find("rocminfo", "ROCM_PATH", "/opt/rocm")
    report = rocminfo and output_of(rocminfo)
    cards = tuple(sorted(set(re.findall(r"Name:\s+(gfx\w+)", report or ""))))
    if not cards:
        return None
    hipconfig = _find("hipconfig", "ROCM_PATH", "/opt/rocm")
    compilers = hipconfig and output_of(hipconfig, "--hipclangpath")
    if not compilers:
        raise MissingToolkit(
            f"To use the AMD GPU ({cards[0]}), install ROCm's HIP SDK, 6.3 or later."
        )
    environment = {"HIPCXX": os.environ.get("HIPCXX") or f"{compilers.strip()}/clang"}
    return Backend("ROCm", "hip", "-DGGML_HIP=ON", cards, environment)


def _vulkan() -> Backend | None:
    # Mesa also offers a software device, of type CPU, which is slower than the CPU backend.
    device = r"TYPE_(?:DISCRETE|INTEGRATED)_GPU\s+deviceName\s*=\s*(.+)"
    cards = tuple(re.findall(device, output_of("vulkaninfo", "--summary") or ""))
    if not cards:
        return None
    if _find("glslc", "VULKAN_SDK", "/usr") is None:
        raise MissingToolkit(f"To use the {cards[0]}, install the Vulkan SDK: glslc is missing.")
    return Backend("Vulkan", "vulkan", "-DGGML_VULKAN=ON", cards)


def _find(program: str, root_variable: str, usual_root: str) -> str | None:
    root = Path(os.environ.get(root_variable) or usual_root)
    return shutil.which(program) or shutil.which(program, path=root / "bin")

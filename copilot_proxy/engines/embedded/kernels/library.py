"""Compiles the kernels for this CPU, checks them in a child process, and attaches them to ggml.

`python -m copilot_proxy.engines.embedded.kernels.library FOLDER` compiles them for every
instruction set. An image that has no compiler ships those files beside this one.
"""

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from ctypes import CDLL
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from platformdirs import user_cache_path

from copilot_proxy.config.folders import NAME
from copilot_proxy.config.sources import CHECKOUT

FOLDER = Path(__file__).parent
BINDINGS_VERSION = "0.3.38"  # of llama-cpp-python, whose private layouts ggml_private.h repeats
_FLAGS = "-std=c++17", "-O2", "-shared", "-fPIC", "-fvisibility=hidden"
_TIMEOUT_SECONDS = 120


class KernelsUnavailable(Exception):
    """The message completes the sentence "llama.cpp's own kernels run, as ..."."""


@dataclass(frozen=True, slots=True)
class InstructionSet:
    name: str
    macro: str  # selects it in simd.h
    cpu_flags: tuple[str, ...]  # as /proc/cpuinfo spells them

    @property
    def compiler_flags(self) -> list[str]:
        return [f"-D{self.macro}", *(f"-m{flag.replace('_', '')}" for flag in self.cpu_flags)]


_BASE = "avx2", "fma", "f16c"
INSTRUCTION_SETS = (  # the fastest first
    InstructionSet("AVX-512 VNNI", "KERNELS_AVX512_VNNI", (*_BASE, "avx512f", "avx512_vnni")),
    InstructionSet("AVX-VNNI", "KERNELS_AVX_VNNI", (*_BASE, "avx_vnni")),
    InstructionSet("AVX2", "KERNELS_AVX2", _BASE),
)


@dataclass(frozen=True, slots=True)
class Kernels:
    """Which kernels llama.cpp runs on the CPU."""

    instruction_set: str | None = None  # None: its own
    reason: str = ""  # why not ours, or not our fastest

    def __str__(self) -> str:
        whose = f"our {self.instruction_set}" if self.instruction_set else "llama.cpp's own"
        return f"{whose} kernels" + (f", as {self.reason}" if self.reason else "")


@cache
def attach() -> Kernels:
    """Attaches the fastest kernels that work here. Call it before the first forward pass."""
    if not (candidates := supported_instruction_sets()):
        return Kernels(reason="ours need Linux on an x86-64 CPU with AVX2")
    reason = ""
    for instruction_set in candidates:
        try:
            load(instruction_set).kernels_enable(True)
        except KernelsUnavailable as error:
            reason = str(error)
        else:
            return Kernels(instruction_set.name, reason)
    return Kernels(reason=reason)


def supported_instruction_sets() -> list[InstructionSet]:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return []
    flags = set(Path("/proc/cpuinfo").read_text().split())
    return [each for each in INSTRUCTION_SETS if flags.issuperset(each.cpu_flags)]


def load(instruction_set: InstructionSet) -> CDLL:
    """Loads a library that has just passed its self-check. It starts disabled."""
    import llama_cpp  # it loads the ggml libraries that ours links to

    if (version := llama_cpp.__version__) != BINDINGS_VERSION:
        raise KernelsUnavailable(f"ours need llama-cpp-python {BINDINGS_VERSION}, not {version}")
    name = _file_name(instruction_set)
    kept = user_cache_path(NAME) / "kernels" / name
    for path in FOLDER / name, kept:
        if os.access(path, os.R_OK):
            with suppress(KernelsUnavailable):  # it is damaged, or was built on another system
                return _checked(path, instruction_set)
    with tempfile.TemporaryDirectory() as scratch:
        path = compile_library(instruction_set, Path(scratch, name))
        with suppress(OSError):  # without a cache, each start compiles them
            kept.parent.mkdir(parents=True, exist_ok=True)
            path = Path(shutil.copy(path, kept.with_suffix(f".{os.getpid()}"))).replace(kept)
        return _checked(path, instruction_set)


def compile_library(instruction_set: InstructionSet, path: Path, flags: Sequence[str] = ()) -> Path:
    """`flags` take the place of the instruction set's own."""
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    if not shutil.which(compiler[0]):
        raise KernelsUnavailable(f"there is no C++ compiler ({compiler[0]}) to build ours")
    packages = Path(str(distribution("llama-cpp-python").locate_file("")))
    command = [*compiler, *_FLAGS, *(flags or instruction_set.compiler_flags)]
    command += ["-isystem", str(packages / "include"), str(FOLDER / "extension.cpp")]
    command += [f"-L{packages / 'llama_cpp/lib'}", "-lggml-cpu", "-lggml-base", "-o", str(path)]
    _run(command, f"ours for {instruction_set.name} did not compile")
    return path


def _checked(path: Path, instruction_set: InstructionSet) -> CDLL:
    # A wrong instruction or layout ends the process, so a child goes first.
    command = [sys.executable, "-m", f"{__package__}.self_check", str(path)]
    _run(command, f"ours for {instruction_set.name} failed their self-check")
    return CDLL(str(path))


def _file_name(instruction_set: InstructionSet) -> str:
    sources = [path.read_bytes() for path in sorted([*FOLDER.glob("*.h"), *FOLDER.glob("*.cpp")])]
    recipe = repr((sources, _FLAGS, instruction_set, BINDINGS_VERSION)).encode()
    return f"{instruction_set.macro.lower()}-{hashlib.sha256(recipe).hexdigest()[:12]}.so"


def _run(command: list[str], failure: str) -> None:
    try:
        child = subprocess.run(
            command,
            cwd=CHECKOUT,  # -m would otherwise import from wherever the user stands
            env=os.environ | {"GGML_NO_BACKTRACE": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise KernelsUnavailable(f"{failure} ({error})") from None
    if child.returncode:
        errors = (line for line in child.stderr.splitlines() if "error" in line.lower())
        raise KernelsUnavailable(f"{failure} ({next(errors, f'status {child.returncode}')})")


if __name__ == "__main__":
    for each in INSTRUCTION_SETS if platform.machine() == "x86_64" else ():
        compile_library(each, Path(sys.argv[1]).absolute() / _file_name(each))

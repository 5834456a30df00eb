"""Builds llama.cpp for this machine, unless the build in `.venv` will do."""

import hashlib
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from copilot_proxy.deploy.tools import output_of
from copilot_proxy.errors import SetupError
from scripts.installer.accelerator import CPU, GPU_LIBRARIES, Backend, find_gpu_backend
from scripts.installer.checks import require_compiler
from scripts.installer.progress import StepFailed, say
from scripts.installer.stamp import Stamp
from scripts.installer.virtualenv import ENGINE_RECORD, VirtualEnv

PACKAGE = "llama-cpp-python"
# llama.cpp's kernel for 2 to 8 tokens reads four rows of weights at once, which defeats the
# hardware's prefetcher. Prefetching in software halves the time of a step with four streams.
PREFETCH_FLAGS = (
    "-fprefetch-loop-arrays --param=prefetch-latency=20000 --param=simultaneous-prefetches=2000 "
    "--param=min-insn-to-prefetch-ratio=0 --param=prefetch-min-insn-to-mem-ratio=0"
)
_BASE_FLAG = "-DLLAVA_BUILD=OFF"
_NO_GPU = "No CUDA, Metal, ROCm or Vulkan GPU was found."
_VECTOR_FEATURE = re.compile(r"\b(?:avx\w*|amx\w*|fma|f16c|bmi2|sve2?|i8mm|asimddp)\b")


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    backend: Backend
    must_build: bool
    may_fall_back: bool = True


def plan_engine(venv: VirtualEnv, stamp: Stamp, device: str) -> Plan:
    """Decides what to build, if anything, and says why whenever a GPU goes unused."""
    libraries = _installed_libraries(venv)
    gpu, fixes = (None, []) if device == "cpu" else find_gpu_backend()
    has_gpu_build = bool(libraries & GPU_LIBRARIES)
    if device == "gpu" and not (gpu or has_gpu_build or _users_flags()):
        found = " ".join(fixes) or _NO_GPU
        raise SetupError(f"{found} To run on the CPU, use --device cpu.")
    if gpu and device == "auto" and stamp.failed_backend == gpu.name:
        fixes, gpu = [f"The {gpu.name} build failed before; --device gpu tries it again."], None
    if device == "auto" and not (gpu or fixes or libraries):
        fixes = [_NO_GPU]
    if not has_gpu_build:
        for fix in fixes:
            say(fix if gpu else f"Using the CPU. {fix}")

    flags_changed = _users_flags() not in ("", stamp.users_flags)
    suits = bool(libraries) and (gpu is None or has_gpu_build)
    return Plan(
        backend=gpu or CPU,
        must_build=not suits or _made_for_another_cpu(stamp) or flags_changed,
        may_fall_back=device != "gpu",
    )


def ensure_engine(venv: VirtualEnv, stamp: Stamp, plan: Plan) -> None:
    if not plan.must_build:
        if _works(venv):
            return
        require_compiler()
    try:
        _build(venv, plan.backend)
        if plan.backend is not CPU:
            stamp.failed_backend = ""
    except StepFailed as error:
        if plan.backend is CPU or not plan.may_fall_back:
            raise
        say(f"{error}\nFalling back to the CPU; --device gpu tries {plan.backend.name} again.")
        if _made_for_another_cpu(stamp) or not _works(venv):
            _build(venv, CPU)
        stamp.failed_backend = plan.backend.name
    stamp.users_flags = _users_flags()
    stamp.cpu_features = _cpu_features()


def _build(venv: VirtualEnv, backend: Backend, *, use_cache: bool = True) -> None:
    flags = " ".join(filter(None, [_BASE_FLAG, backend.cmake_flag, _users_flags()]))
    environment = {**backend.environment, "CMAKE_ARGS": flags, "CXXFLAGS": compiler_flags()}
    cache = (
        ["--cache-dir", _cache_folder(backend, environment)] if use_cache else ["--no-cache-dir"]
    )
    log = f"build-{backend.library}.log"
    venv.pip_install(
        f"Building llama.cpp for {backend.name} (once; it takes several minutes)",
        *("--verbose", "--force-reinstall", "--no-deps", _pin(venv)),
        *cache,
        log=log,
        environment=environment,
    )
    # An index can offer a ready-made wheel, which pip prefers whatever the flags say.
    if _works(venv) and (_users_flags() or backend.library in _installed_libraries(venv)):
        return
    if not use_cache or b"Building wheel" in (venv.logs / log).read_bytes():
        raise StepFailed(
            f"llama.cpp does not load, or lacks {backend.name}. "
            f"To see why, run: {venv.python} -c 'import llama_cpp'"
        )
    say("The cached build no longer loads on this machine.")
    _build(venv, backend, use_cache=False)


def _works(venv: VirtualEnv) -> bool:
    if not _installed_libraries(venv):
        return False
    # The package itself is in place, so this adds only what it imports.
    venv.pip_install("Checking llama.cpp", _pin(venv))
    script = "import llama_cpp; llama_cpp.llama_backend_init()"
    return output_of(venv.python, "-I", "-c", script, timeout=300) is not None


def compiler_flags() -> str:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    macros = output_of(*compiler, "-dM", "-E", "-x", "c++", os.devnull) or ""
    is_gcc_on_x86 = "__GNUC__" in macros and "__x86_64__" in macros and "__clang__" not in macros
    return f"{os.environ.get('CXXFLAGS', '')} {PREFETCH_FLAGS if is_gcc_on_x86 else ''}".strip()


def _cache_folder(backend: Backend, environment: dict[str, str]) -> str:
    """pip's wheel cache ignores how a wheel was built, so each kind of build gets its own."""
    recipe = (sorted(environment.items()), backend.cards, _cpu_features())
    key = hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return str(caches / "copilot-proxy" / "builds" / f"{backend.library}-{key}")


def _pin(venv: VirtualEnv) -> str:
    # Python 3.10 has no TOML reader.
    pyproject = (venv.checkout / "pyproject.toml").read_text(encoding="utf-8")
    if match := re.search(rf'"({PACKAGE}==[\w.]+)"', pyproject):
        return match[1]
    raise SetupError(f"pyproject.toml must pin {PACKAGE} with ==.")


def _installed_libraries(venv: VirtualEnv) -> set[str]:
    """The backends in the installed build: none if it is absent or is not the pinned version."""
    record = ENGINE_RECORD.replace("*", _pin(venv).partition("==")[2])
    return {
        re.split("[-.]", library.name)[1]
        for found in venv.path.glob(f"lib/python*/site-packages/{record}")
        for library in found.parent.glob("llama_cpp/lib/libggml-*")
    }


def _users_flags() -> str:
    return os.environ.get("CMAKE_ARGS", "").replace(_BASE_FLAG, "").strip()


def _made_for_another_cpu(stamp: Stamp) -> bool:
    """A build uses every vector instruction of the CPU that made it, and dies on one with fewer."""
    return not set(stamp.cpu_features) <= set(_cpu_features())


def _cpu_features() -> list[str]:
    try:
        return sorted(set(_VECTOR_FEATURE.findall(Path("/proc/cpuinfo").read_text())))
    except OSError:
        return []

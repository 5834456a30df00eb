"""Gets llama.cpp for this machine, unless the one in `.venv` will do."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from copilot_proxy.deploy.bandwidth import FEWEST_CORES, memory_bandwidth
from copilot_proxy.deploy.engine.accelerator import (
    CPU,
    GPU_LIBRARIES,
    NO_GPU,
    Backend,
    find_gpu_backend,
)
from copilot_proxy.deploy.engine.build import (
    PACKAGE,
    Build,
    BuildFailed,
    cpu_features,
    users_flags,
)
from copilot_proxy.deploy.progress import StepFailed, say
from copilot_proxy.deploy.tools import output_of
from copilot_proxy.errors import SetupError
from scripts.installer import prebuilt
from scripts.installer.checks import compiler_fix, has_compiler, require_compiler
from scripts.installer.stamp import Stamp
from scripts.installer.virtualenv import ENGINE_RECORD, VirtualEnv


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    backend: Backend
    must_build: bool = False
    may_fall_back: bool = True
    is_prebuilt: bool = False


def plan_engine(venv: VirtualEnv, stamp: Stamp, device: str) -> Plan:
    """Decides what to build, if anything, and says why whenever a GPU goes unused."""
    libraries = _installed_libraries(venv)
    if not libraries and _only_prebuilt_will_do(device):
        say(f"{prebuilt.NOTICE} For the full speed: {compiler_fix()}, and launch again.")
        return Plan(backend=CPU, is_prebuilt=True)
    gpu, fixes = (None, []) if device == "cpu" else find_gpu_backend()
    has_gpu_build = bool(libraries & GPU_LIBRARIES)
    if device == "gpu" and not (gpu or has_gpu_build or users_flags()):
        found = " ".join(fixes) or NO_GPU
        raise SetupError(f"{found} To run on the CPU, use --device cpu.")
    if gpu and device == "auto" and stamp.failed_backend == gpu.name:
        fixes, gpu = [f"The {gpu.name} build failed before; --device gpu tries it again."], None
    if device == "auto" and not (gpu or fixes or libraries):
        fixes = [NO_GPU]
    if not has_gpu_build:
        for fix in fixes:
            say(fix if gpu else f"Using the CPU. {fix}")

    flags_changed = users_flags() not in ("", stamp.users_flags)
    suits = bool(libraries) and (gpu is None or has_gpu_build)
    return Plan(
        backend=gpu or CPU,
        must_build=not suits or _made_for_another_cpu(stamp) or flags_changed,
        may_fall_back=device != "gpu",
    )


def is_in_place(venv: VirtualEnv, plan: Plan) -> bool:
    if plan.is_prebuilt:
        return bool(_installed_libraries(venv, prebuilt.BINDINGS))
    return not plan.must_build


def ensure_engine(
    venv: VirtualEnv, stamp: Stamp, plan: Plan, meanwhile: Callable[[], None]
) -> None:
    """Calls `meanwhile` once: beside the compiler, if there is one, and before using pip."""
    meanwhile = cache(meanwhile)
    if plan.is_prebuilt:
        meanwhile()
        if not (is_in_place(venv, plan) and prebuilt.works(venv)):
            prebuilt.install(venv)
        return
    if not plan.must_build:
        meanwhile()
        if _works(venv):
            return
        require_compiler()
    try:
        _build(venv, plan.backend, meanwhile)
        if plan.backend is not CPU:
            stamp.failed_backend = ""
    except BuildFailed as error:
        if plan.backend is CPU or not plan.may_fall_back:
            raise
        say(f"{error}\nFalling back to the CPU; --device gpu tries {plan.backend.name} again.")
        if _made_for_another_cpu(stamp) or not _works(venv):
            _build(venv, CPU, meanwhile)
        stamp.failed_backend = plan.backend.name
    stamp.users_flags = users_flags()
    stamp.cpu_features = cpu_features()


def _build(venv: VirtualEnv, backend: Backend, meanwhile: Callable[[], None]) -> None:
    build = Build(_pin(venv), backend)
    if wheel := build.find_wheel():
        meanwhile()
        with suppress(StepFailed):
            venv.replace_package("Installing the llama.cpp that was built before", wheel)
            if _works(venv):
                return
        say("The cached build no longer loads on this machine.")
        wheel.unlink()
    if (os.cpu_count() or 1) >= FEWEST_CORES:
        memory_bandwidth()  # the model is chosen by it while the compiler is running
    wheel = build.make_wheel(venv.python, venv.logs / f"build-{backend.library}.log", meanwhile)
    venv.replace_package("Installing llama.cpp", wheel)
    if not _works(venv):
        wheel.unlink()
        raise BuildFailed(
            f"llama.cpp does not load. To see why, run: {venv.python} -c 'import llama_cpp'"
        )


def _only_prebuilt_will_do(device: str) -> bool:
    """Whoever names a GPU, a compiler or flags wants a build, and is told why there is none."""
    wants_a_build = device == "gpu" or os.environ.get("CXX") or users_flags()
    return not wants_a_build and prebuilt.exists_for_this_machine() and not has_compiler()


def _works(venv: VirtualEnv) -> bool:
    if not _installed_libraries(venv):
        return False
    # The package itself is in place, so this adds only what it imports.
    venv.pip_install("Checking llama.cpp", _pin(venv))
    script = "import llama_cpp; llama_cpp.llama_backend_init()"
    return output_of(venv.python, "-I", "-c", script, timeout=300) is not None


def _pin(venv: VirtualEnv) -> str:
    # Python 3.10 has no TOML reader.
    pyproject = (venv.checkout / "pyproject.toml").read_text(encoding="utf-8")
    if match := re.search(rf'"({PACKAGE}==[\w.]+)', pyproject):
        return match[1]
    raise SetupError(f"pyproject.toml must pin {PACKAGE} with ==.")


def _installed_libraries(venv: VirtualEnv, pin: str | None = None) -> set[str]:
    """The backends in the installed build: none if it is absent or is not the pinned version."""
    record = ENGINE_RECORD.replace("*", (pin or _pin(venv)).partition("==")[2])
    return {
        re.split("[-.]", library.name)[1]
        for found in venv.path.glob(f"lib/python*/site-packages/{record}")
        for library in found.parent.glob("llama_cpp/lib/libggml-*")
    }


def _made_for_another_cpu(stamp: Stamp) -> bool:
    """A build uses every vector instruction of the CPU that made it, and dies on one with fewer."""
    return not set(stamp.cpu_features) <= set(cpu_features())

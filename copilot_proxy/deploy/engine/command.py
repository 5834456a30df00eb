"""`copilot-proxy build-engine`: what launch.sh does for llama.cpp, for any other install."""

import sys
from importlib.metadata import requires
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock

from copilot_proxy.deploy.engine.accelerator import CPU, NO_GPU, find_gpu_backend
from copilot_proxy.deploy.engine.build import PACKAGE, SMOKE_TEST, Build, builds_folder
from copilot_proxy.deploy.progress import pip_command, run_step, say
from copilot_proxy.errors import SetupError


def build_engine(device: str, *, afresh: bool) -> None:
    gpu, fixes = (None, []) if device == "cpu" else find_gpu_backend()
    if device == "gpu" and gpu is None:
        raise SetupError(f"{' '.join(fixes) or NO_GPU} To run on the CPU, use --device cpu.")
    for fix in fixes:
        say(fix)
    build = Build(_pin(), gpu or CPU)
    builds_folder().mkdir(parents=True, exist_ok=True)
    with FileLock(builds_folder() / "build-engine.lock"):  # two servers may start at once
        _install(build, builds_folder() / "build-engine.log", afresh=afresh)
    print(f"llama.cpp is built for {build.backend.name}. Restart any server that used the old one.")


def _install(build: Build, log: Path, *, afresh: bool) -> None:
    python = Path(sys.executable)
    if find_spec("pip") is None:  # as under uv
        run_step("Installing pip", [python, "-Im", "ensurepip"], log)
    wheel = (not afresh and build.find_wheel()) or build.make_wheel(python, log)
    reinstall = pip_command(python, "install", "--force-reinstall", "--no-deps", wheel)
    run_step("Installing llama.cpp", reinstall, log)
    run_step("Installing what it imports", pip_command(python, "install", build.pin), log)
    run_step("Checking llama.cpp", [python, "-Im", SMOKE_TEST], log)


def _pin() -> str:
    [requirement] = (line for line in requires("copilot-proxy") or [] if line.startswith(PACKAGE))
    return requirement.partition(";")[0].strip()

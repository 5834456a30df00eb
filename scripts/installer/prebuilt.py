"""conda-forge's llama.cpp, for a machine with no compiler."""

import platform

from copilot_proxy.deploy.engine.build import PACKAGE, SMOKE_TEST
from copilot_proxy.deploy.progress import StepFailed, pip_command, run_step
from copilot_proxy.deploy.tools import output_of
from scripts.installer.virtualenv import VirtualEnv

# Its llama.h declares what that of conda-forge's build 9222 does.
BINDINGS = f"{PACKAGE}==0.3.24"
NOTICE = (
    "There is no C++ compiler, so llama.cpp comes ready-made from conda-forge. That build is older "
    "and uses no AVX, so it generates several times slower."
)


def exists_for_this_machine() -> bool:
    system = platform.system(), platform.machine(), platform.libc_ver()[0]
    return system == ("Linux", "x86_64", "glibc")


def works(venv: VirtualEnv) -> bool:
    return output_of(venv.python, "-Im", SMOKE_TEST, timeout=300) is not None


def install(venv: VirtualEnv) -> None:
    """Leaves no llama.cpp unless it computes rightly here."""
    python, log = venv.python, venv.logs / "prebuilt.log"
    venv.pip_install(
        "Installing llama.cpp's bindings",
        *("--no-cache-dir", BINDINGS, "zstandard>=0.23"),
        environment={"SKBUILD_WHEEL_CMAKE": "false"},
    )
    try:
        unpack = python, "-Im", "scripts.installer.conda_packages"
        run_step("Downloading llama.cpp (165 MB)", unpack, log)
        run_step("Checking llama.cpp", [python, "-Im", SMOKE_TEST], log)
    except StepFailed:
        remove = pip_command(python, "uninstall", "--yes", PACKAGE)
        run_step("Removing llama.cpp", remove, venv.logs / "pip.log")
        raise

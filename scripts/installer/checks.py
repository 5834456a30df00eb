"""What an install needs from the machine. Each check raises an error that holds the fix."""

import importlib.util
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from copilot_proxy.deploy.tools import output_of
from copilot_proxy.errors import SetupError

Check = Callable[[], None]
_COMPILER_PACKAGES = {
    "xcode-select": "xcode-select --install",
    "apt-get": "sudo apt-get install build-essential",
    "dnf": "sudo dnf install gcc-c++",
    "pacman": "sudo pacman -S base-devel",
    "zypper": "sudo zypper install gcc-c++",
    "apk": "sudo apk add build-base",
}


def run_checks(checks: Iterable[Check]) -> None:
    """Reports every problem at once, so that one round of fixes is enough."""
    problems = []
    for check in checks:
        try:
            check()
        except SetupError as error:
            problems.append(str(error))
    if problems:
        raise SetupError("\n".join(problems))


def require_venv_module() -> None:
    if importlib.util.find_spec("ensurepip") is None:
        package = f"python3.{sys.version_info.minor}-venv"
        raise SetupError(
            f"Python cannot make a virtual environment: sudo apt-get install {package}"
        )


def has_compiler() -> bool:
    # macOS has a `c++` even without the tools, so only compiling something tells.
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "probe.cpp")
        source.write_text("#include <filesystem>\nint main() {}\n")
        probe = ["-std=c++17", "-fsyntax-only", str(source)]
        commands = ([*shlex.split(compiler), *probe] for compiler in _compilers())
        return any(output_of(*command, timeout=120) is not None for command in commands)


def require_compiler() -> None:
    if not has_compiler():
        raise SetupError(
            f"No working C++ compiler was found (tried {', '.join(_compilers())}), and llama.cpp "
            f"needs one for C++17. Fix: {compiler_fix()}"
        )


def compiler_fix() -> str:
    fixes = (fix for manager, fix in _COMPILER_PACKAGES.items() if shutil.which(manager))
    return next(fixes, "install g++ or clang++")


def require_space(folder: Path, gigabytes: float, advice: str) -> None:
    free = shutil.disk_usage(folder).free / 1e9
    if free < gigabytes:
        raise SetupError(
            f"The disk that holds {folder} has {free:.1f} GB free, and the install needs "
            f"{gigabytes:g} GB. Free some space, or {advice}."
        )


def _compilers() -> list[str]:
    return [os.environ["CXX"]] if os.environ.get("CXX") else ["c++", "g++", "clang++"]

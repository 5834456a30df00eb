"""Compiles llama-cpp-python for this machine, into a wheel that is kept."""

import hashlib
import os
import re
import shlex
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from copilot_proxy.deploy.engine.accelerator import Backend
from copilot_proxy.deploy.engine.source import unpack_source
from copilot_proxy.deploy.progress import pip_command, running_step
from copilot_proxy.errors import SetupError

PACKAGE = "llama-cpp-python"
SMOKE_TEST = "copilot_proxy.deploy.engine.smoke_test"
LEAN_BUILD = Path(__file__).with_name("lean.cmake")
_VECTOR_FEATURE = re.compile(r"\b(?:avx\w*|amx\w*|fma|f16c|bmi2|sve2?|i8mm|asimddp)\b")


class BuildFailed(SetupError):
    """llama.cpp did not compile, or what came of it does not load."""


@dataclass(frozen=True, slots=True)
class Build:
    pin: str  # llama-cpp-python==VERSION
    backend: Backend

    def find_wheel(self) -> Path | None:
        return next(self._folder().glob("*.whl"), None)

    def make_wheel(
        self, python: Path, log: Path, meanwhile: Callable[[], None] = lambda: None
    ) -> Path:
        title = f"Building llama.cpp for {self.backend.name} (once; it takes a few minutes)"
        with tempfile.TemporaryDirectory() as scratch:
            source = unpack_source(Path(scratch, "s")) if sys.platform == "win32" else self.pin
            # pip's own cache of wheels ignores how they were built.
            options = "--verbose", "--no-deps", "--no-cache-dir", "--wheel-dir", scratch
            command = pip_command(python, "wheel", *options, source)
            with running_step(title, command, log, self._environment(), BuildFailed):
                meanwhile()
            [wheel] = Path(scratch).glob("*.whl")
            self._require_backend(wheel)
            self._folder().mkdir(parents=True, exist_ok=True)
            return Path(shutil.move(wheel, self._folder() / wheel.name))

    def _require_backend(self, wheel: Path) -> None:
        """An index can offer a ready-made wheel, which pip prefers whatever the flags say."""
        with zipfile.ZipFile(wheel) as archive:
            has_it = any(f"ggml-{self.backend.library}." in name for name in archive.namelist())
        if not (has_it or users_flags()):
            raise BuildFailed(f"pip found a ready-made {wheel.name}, without {self.backend.name}.")

    def _environment(self) -> dict[str, str]:
        lean = shlex.quote(f"-DCMAKE_PROJECT_llama_cpp_INCLUDE={LEAN_BUILD.as_posix()}")
        flags = " ".join(filter(None, [lean, self.backend.cmake_flag, users_flags()]))
        return {**self.backend.environment, "CMAKE_ARGS": flags}

    def _folder(self) -> Path:
        compiler_flags = os.environ.get("CXXFLAGS", "")
        recipe = (self, LEAN_BUILD.read_bytes(), users_flags(), compiler_flags, cpu_features())
        key = hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]
        return builds_folder() / f"{self.backend.library}-{key}"


def builds_folder() -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return caches / "copilot-proxy" / "builds"


def users_flags() -> str:
    # Every build has that one, so by itself it calls for no new build.
    return os.environ.get("CMAKE_ARGS", "").replace("-DLLAVA_BUILD=OFF", "").strip()


def cpu_features() -> list[str]:
    try:
        return sorted(set(_VECTOR_FEATURE.findall(Path("/proc/cpuinfo").read_text())))
    except OSError:
        return []

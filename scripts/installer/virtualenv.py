"""A checkout's `.venv`: what is in it, and how to mend it without losing the llama.cpp build."""

import csv
import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from copilot_proxy.deploy.progress import pip_command, run_step
from copilot_proxy.deploy.tools import output_of
from copilot_proxy.errors import SetupError

ENGINE_RECORD = "llama_cpp_python-*.dist-info"


class VirtualEnv:
    def __init__(self, checkout: Path) -> None:
        self.checkout = checkout
        self.path = checkout / ".venv"
        self.python = self.path / "bin" / "python"
        self.command = self.path / "bin" / "copilot-proxy"
        self.logs = checkout / ".run"

    def site_packages(self) -> Path | None:
        """Where its packages go, or None if its Python is gone or is not this one's version."""
        script = (
            f"import sys, sysconfig; sys.version_info[:2] == {sys.version_info[:2]} "
            "and print(sysconfig.get_path('purelib'))"
        )
        folder = (output_of(self.python, "-I", "-c", script) or "").removesuffix("\n")
        inside = folder and Path(folder).resolve().is_relative_to(self.path.resolve())
        return Path(folder) if inside and Path(folder).is_dir() else None

    def repair(self, *, has_moved: bool) -> Path:
        """Leaves a working Python and pip, and no half-installed package. Returns site-packages."""
        if has_moved or self.site_packages() is None:
            self._create()
        site_packages = self.site_packages()
        if site_packages is None:
            raise SetupError(
                f"The Python in {self.path} does not run. Delete the folder and retry."
            )
        for other in self.path.glob("lib/python*/site-packages"):
            if not other.samefile(site_packages):
                _move_engine(other, site_packages)
                shutil.rmtree(other.parent)
        _remove_damaged_packages(site_packages, self.path)
        if not any(site_packages.glob("pip-*.dist-info")):
            run_step("Installing pip", [self.python, "-Im", "ensurepip"], self.logs / "pip.log")
        return site_packages

    def pip_install(
        self, title: str, *arguments: str | Path, environment: Mapping[str, str] | None = None
    ) -> None:
        command = pip_command(self.python, "install", *arguments)
        run_step(title, command, self.logs / "pip.log", environment)

    def replace_package(self, title: str, wheel: Path) -> None:
        self.pip_install(title, "--force-reinstall", "--no-deps", wheel)

    def _create(self) -> None:
        # Scripts hold the old location. Without them their packages count as damaged, and pip
        # installs those again; llama.cpp has no scripts, so it stays.
        shutil.rmtree(self.path / "bin", ignore_errors=True)
        python = sys.executable
        if sys.prefix != sys.base_prefix:  # this may be the Python that was just removed
            python = f"{sys.base_prefix}/bin/python3.{sys.version_info.minor}"
        command: list[str | Path] = [python, "-m", "venv", "--without-pip", self.path.resolve()]
        run_step("Creating .venv", command, self.logs / "pip.log")


def _files_of(record: Path) -> list[Path] | None:
    """The files that a package installed, or None if pip was stopped before it listed them."""
    try:
        with (record / "RECORD").open(encoding="utf-8", newline="") as listing:
            names = [row[0] for row in csv.reader(listing) if row]
    except (OSError, UnicodeError, csv.Error):
        return None
    kept = (name for name in names if not name.endswith(".pyc"))
    return [Path(os.path.normpath(record.parent / name)) for name in kept] or None


def _remove_damaged_packages(site_packages: Path, venv: Path) -> None:
    # pip renames a folder to "~ame" while it replaces it, and leaves it there if it is killed.
    for leftover in site_packages.glob("~*"):
        shutil.rmtree(leftover, ignore_errors=True)
    for record in site_packages.glob("*.dist-info"):
        files = _files_of(record)
        if files and all(map(Path.exists, files)):
            continue
        for file in files or []:
            if file.parent.resolve().is_relative_to(venv.resolve()):
                file.unlink(missing_ok=True)
        shutil.rmtree(record)


def _move_engine(old: Path, new: Path) -> None:
    """llama.cpp is loaded through ctypes, so one build serves every version of Python."""
    if any(new.glob(ENGINE_RECORD)):
        return
    for record in list(old.glob(ENGINE_RECORD)):
        for file in _files_of(record) or []:
            if file.is_relative_to(old) and file.exists():
                target = new / file.relative_to(old)
                target.parent.mkdir(parents=True, exist_ok=True)
                file.replace(target)

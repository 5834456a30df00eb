"""Programs that tests need, installed into the virtual environment on first use."""

import os
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
from filelock import FileLock

FOLDER = Path(sys.prefix, "tools")
# Found once, before any test puts stand-ins on PATH.
PATH = os.environ["PATH"]


def one_worker_at_a_time(name):
    FOLDER.mkdir(exist_ok=True)
    return FileLock(FOLDER / f"{name}.lock")


def from_conda_forge(program, package):
    prefix = FOLDER / program
    with one_worker_at_a_time("conda"):
        if not (prefix / "bin" / program).exists():
            managers = ("micromamba", "mamba", "conda")
            manager = next((name for name in managers if shutil.which(name, path=PATH)), "conda")
            channel = ["--override-channels", "--channel", "conda-forge"]
            shutil.rmtree(prefix, ignore_errors=True)
            create = [manager, "create", "--yes", "--prefix", prefix]
            install(program, [*create, *channel, package], PATH)
    return str(prefix / "bin" / program)


def install(program, command, path):
    try:
        subprocess.run(command, env=os.environ | {"PATH": path}, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        reason = f"{program} is not on PATH, and {command[0]} could not install it: {error}"
        if os.environ.get("CI", "").lower() == "true":
            pytest.fail(reason)
        warnings.warn(f"Skipped: {reason}", stacklevel=1)
        pytest.skip(reason)

"""What `scripts/test` runs, once the dev extra is installed."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from typing import IO

from copilot_proxy.deploy.progress import say
from scripts.installer.virtualenv import VirtualEnv

INSTANT_CHECKS = (["ruff", "check"], ["ruff", "format", "--check"])
CHECKS_BESIDE_THE_TESTS = (["lint-imports"], ["mypy"])
PYTEST = ["pytest", "--numprocesses=2"]


def run_suite(venv: VirtualEnv, pytest_arguments: Sequence[str]) -> int:
    """Returns the status of the first step that failed, or 0."""
    for step in INSTANT_CHECKS:
        if status := _run(venv, step):
            return status
    with ExitStack() as stack:
        checks = []
        for step in CHECKS_BESIDE_THE_TESTS:
            output = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
            checks.append((step, _start(stack, venv, step, output), output))
        failures = {"pytest": _run(venv, [*PYTEST, *pytest_arguments])}
        for step, process, output in checks:
            failures[step[0]] = process.wait()
            _announce(step)
            output.seek(0)
            sys.stdout.write(output.read())
            sys.stdout.flush()
    failures = {name: status for name, status in failures.items() if status}
    say(f"== Failed: {', '.join(failures)}" if failures else "== All passed")
    return next(iter(failures.values()), 0)


def _run(venv: VirtualEnv, step: Sequence[str]) -> int:
    _announce(step)
    with ExitStack() as stack:
        return _start(stack, venv, step).wait()


def _announce(step: Sequence[str]) -> None:
    say(f"== {' '.join(step)}")


def _start(
    stack: ExitStack, venv: VirtualEnv, step: Sequence[str], output: IO[str] | None = None
) -> subprocess.Popen[bytes]:
    """The process ends with the stack, if it has not before."""
    environment = {**os.environ, "PATH": f"{venv.python.parent}{os.pathsep}{os.environ['PATH']}"}
    # The tests start Python hundreds of times, and each would compile the source again.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    command = [str(venv.python.with_name(step[0])), *step[1:]]
    process = subprocess.Popen(
        command, cwd=venv.checkout, env=environment, stdout=output, stderr=output
    )
    stack.enter_context(process)
    stack.callback(process.terminate)
    return process

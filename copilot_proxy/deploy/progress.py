"""Runs a long step with its output in a log, and shows that it is moving."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from copilot_proxy.deploy.tools import start_logged
from copilot_proxy.errors import SetupError

# Ninja counts steps, and make counts percent.
_BUILD_STEP = re.compile(r"^\s*\[\s*(\d+)(?:/([1-9]\d*)|%)\]", re.MULTILINE)
_PIP_STEP = re.compile(r"^(Collecting [\w.-]+|Installing collected packages)", re.MULTILINE)
# pip calls it an error that packages are missing while they are still being installed.
_ERROR = re.compile(r"\berror\b(?::| at )(?! pip's dependency resolver)", re.IGNORECASE)
_ADVICE = (
    (
        re.compile("CERTIFICATE_VERIFY_FAILED"),
        "If a proxy inspects TLS here, set PIP_CERT to its CA certificate.",
    ),
    (re.compile("No space left on device"), "The disk is full."),
    (
        re.compile("Killed signal|virtual memory exhausted"),
        "The compiler ran out of memory: set CMAKE_BUILD_PARALLEL_LEVEL=1.",
    ),
    (
        re.compile("NewConnectionError|ProxyError|ConnectTimeoutError|ReadTimeoutError"),
        "The package index cannot be reached: check the network and HTTPS_PROXY.",
    ),
    (
        re.compile("versions that require a different python version"),
        "A package may need a newer Python: name one in PYTHON.",
    ),
)
_LINE_EVERY_SECONDS = 15


class StepFailed(SetupError):
    """A step ended with an error, and its log says more."""


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def pip_command(python: Path, *arguments: str | Path) -> list[str | Path]:
    return [python, "-Im", "pip", "--disable-pip-version-check", "--no-input", *arguments]


def run_step(
    title: str,
    command: Sequence[str | Path],
    log: Path,
    environment: Mapping[str, str] | None = None,
) -> None:
    with running_step(title, command, log, environment):
        pass


@contextlib.contextmanager
def running_step(
    title: str,
    command: Sequence[str | Path],
    log: Path,
    environment: Mapping[str, str] | None = None,
    failure: type[SetupError] = StepFailed,
) -> Iterator[None]:
    """Run the step while the block runs, then wait for it. An error in the block stops the step."""
    say(f"{title} ...")
    started = time.monotonic()
    step = start_logged(command, log, environment)
    try:
        yield
        _show_progress(step, log, started)
    except BaseException:
        _stop(step)
        raise
    if step.returncode != 0:
        raise failure(_explain(title, log))


def status_of(output: str) -> str | None:
    """Read from the latest output how far the step has come."""
    if steps := _BUILD_STEP.findall(output):
        done, total = steps[-1]
        return f"compiled {100 * int(done) // int(total or 100)}%"
    if steps := _PIP_STEP.findall(output):
        return str(steps[-1]).lower()
    return None


def _show_progress(step: "subprocess.Popen[bytes]", log: Path, started: float) -> None:
    on_terminal = sys.stderr.isatty()
    status, next_line = "working", started
    with log.open(errors="replace") as output:
        while not _has_ended(step):
            status = status_of(output.read()) or status
            now = time.monotonic()
            minutes, seconds = divmod(int(now - started), 60)
            line = f"  {status} ({minutes}:{seconds:02})"
            if on_terminal:
                print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
            elif now >= next_line and (status != "working" or now - started > _LINE_EVERY_SECONDS):
                say(line)
                next_line = now + _LINE_EVERY_SECONDS
    if on_terminal:
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def _stop(step: "subprocess.Popen[bytes]") -> None:
    if sys.platform == "win32":
        step.terminate()
        return
    # The compilers are pip's grandchildren, and would otherwise run on.
    with contextlib.suppress(ProcessLookupError):
        os.killpg(step.pid, signal.SIGTERM)


def _has_ended(step: "subprocess.Popen[bytes]") -> bool:
    with contextlib.suppress(subprocess.TimeoutExpired):
        step.wait(timeout=0.25)
    return step.returncode is not None


def _explain(title: str, log: Path) -> str:
    output = log.read_text(errors="replace")
    lines = [line.strip()[:200] for line in output.splitlines() if line.strip()]
    errors = [line for line in lines if _ERROR.search(line)]
    advice = [text for pattern, text in _ADVICE if pattern.search(output)]
    details = [*(errors[:3] or lines[-3:]), *advice[:1], f"The whole output is in {log}."]
    return "\n  ".join([f"{title} failed.", *details])

"""Starts and stops a server on this machine.

Each server holds a lock on `.run/<pid>.pid` for as long as it lives. A file that nobody holds is
stale, so a process id that the system has since given to another program is never signalled.
"""

import contextlib
import fcntl
import http.client
import itertools
import os
import signal
import subprocess
import sys
import time
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from copilot_proxy.deploy.tools import start_logged
from copilot_proxy.errors import SetupError

GRACE_SECONDS = 30
EARLIER_LOGS = 3
_POLL_SECONDS = 0.05


def run_in_foreground(command: Sequence[str], run_dir: Path) -> NoReturn:
    lock = _new_lock(run_dir)
    _record(run_dir, os.getpid())
    os.set_inheritable(lock, True)
    sys.stdout.flush()
    os.execv(command[0], list(command))


def run_in_background(command: Sequence[str], run_dir: Path, url: str, log_name: str) -> Path:
    """Shows the server's output until it answers at `url`, then leaves it. Returns its log."""
    lock = _new_lock(run_dir)
    log = run_dir / log_name
    _keep_earlier_logs(log)
    server = start_logged(command, log, pass_fds=[lock])
    _record(run_dir, server.pid)
    os.close(lock)
    try:
        _follow_until_it_answers(server, log, url)
    except BaseException:
        server.terminate()
        raise
    return log


def stop_all(run_dir: Path, grace_seconds: float = GRACE_SECONDS) -> int:
    """Stops every server that was launched from this checkout, and returns how many there were."""
    records = [path for path in run_dir.glob("*.pid") if path.stem.isdigit()]
    live = [record for record in records if _is_held(record)]
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        for record in filter(_is_held, live):
            try:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(record.stem), signal_number)
            except PermissionError:
                raise SetupError(f"Server {record.stem} belongs to another user.") from None
        deadline = time.monotonic() + grace_seconds
        while any(map(_is_held, live)) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
    if stuck := [record.stem for record in live if _is_held(record)]:
        raise SetupError(f"Could not stop process {', '.join(stuck)}.")
    for record in records:
        record.unlink(missing_ok=True)
    return len(live)


def _keep_earlier_logs(log: Path) -> None:
    """The last launch's becomes NAME.1, the one before it NAME.2, and so on."""
    names = [log, *(log.with_name(f"{log.name}.{age + 1}") for age in range(EARLIER_LOGS))]
    for newer, older in reversed(list(itertools.pairwise(names))):
        with contextlib.suppress(FileNotFoundError):
            newer.replace(older)


def _new_lock(run_dir: Path) -> int:
    run_dir.mkdir(exist_ok=True)
    for stale in itertools.filterfalse(_is_held, list(run_dir.glob("*.pid"))):
        stale.unlink(missing_ok=True)
    lock = os.open(run_dir / f"{os.getpid()}.starting", os.O_CREAT | os.O_RDWR, 0o644)
    fcntl.flock(lock, fcntl.LOCK_EX)
    return lock


def _record(run_dir: Path, pid: int) -> None:
    (run_dir / f"{os.getpid()}.starting").replace(run_dir / f"{pid}.pid")


def _is_held(record: Path) -> bool:
    try:
        with record.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def _follow_until_it_answers(server: "subprocess.Popen[bytes]", log: Path, url: str) -> None:
    with log.open("rb") as output:
        while True:
            has_ended = server.poll() is not None
            answers = not has_ended and _answers(url)
            sys.stdout.flush()
            sys.stdout.buffer.write(output.read())
            sys.stdout.buffer.flush()
            if has_ended:
                raise SetupError(f"The server stopped with status {server.returncode}; see {log}.")
            if answers:
                return
            time.sleep(_POLL_SECONDS)


def _answers(url: str) -> bool:
    # A bare handler uses no proxy and takes any status: the server starts with no upstream.
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.HTTPHandler())
    try:
        # Long enough for the server to give up on an upstream that does not answer.
        opener.open(f"{url}/health", timeout=15).close()
    except (OSError, http.client.HTTPException):
        return False
    return True

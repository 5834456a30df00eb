"""Runs generated code with limits on time and memory. It is not a sandbox."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

TIME_LIMIT_SECONDS = 10.0
MEMORY_LIMIT_BYTES = 2**30

# Only a program that reaches its last line leaves the mark; exit(0) does not pass.
_RUNNER = """
import contextlib, os, sys
with contextlib.suppress(ImportError, ValueError, OSError):
    import resource
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**24, 2**24))
    resource.setrlimit(resource.RLIMIT_AS, (int(sys.argv[1]),) * 2)
mark = os.path.abspath("finished")
exec(compile(open("program.py", encoding="utf-8").read(), "program.py", "exec"), {})
open(mark, "w").close()
"""


def passes(
    program: str, *, seconds: float = TIME_LIMIT_SECONDS, memory: int = MEMORY_LIMIT_BYTES
) -> bool:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        Path(folder, "program.py").write_text(program, "utf-8", errors="replace")
        with subprocess.Popen(
            [sys.executable, "-I", "-c", _RUNNER, str(memory)],
            cwd=folder,
            env={name: os.environ[name] for name in ["SYSTEMROOT"] if name in os.environ},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as process:
            try:
                _wait(process, time.monotonic() + seconds, memory)
            finally:
                _kill(process)
        return Path(folder, "finished").exists()


def _wait(process: "subprocess.Popen[bytes]", deadline: float, memory: int) -> None:
    # macOS and Windows do not enforce the memory limit, so it is watched from here as well.
    with suppress(psutil.Error):
        watched = psutil.Process(process.pid)
        while process.poll() is None and time.monotonic() < deadline:
            if watched.memory_info().rss > memory:
                return
            time.sleep(0.01)


def _kill(process: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)

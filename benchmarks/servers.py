"""Starts our server and its peers on free loopback ports."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

START_SECONDS = 300


@dataclass(frozen=True)
class Server:
    url: str
    pid: int
    http: httpx.Client
    state_home: str  # its XDG_STATE_HOME


def our_server(
    model: Path | str, *flags: object, checkout: Path | None = None
) -> AbstractContextManager[Server]:
    """With a `checkout`, its code runs in place of this one's, on the same packages."""
    command = [sys.executable, "-m", "copilot_proxy", "serve", "--model", model, *flags]
    return _running(command, checkout)


def llama_server(program: str, model: Path, *flags: object) -> AbstractContextManager[Server]:
    return _running([program, "--model", model, *flags])


@contextmanager
def _running(command: Sequence[object], folder: Path | None = None) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    arguments = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    with (
        tempfile.TemporaryFile() as log,
        # Two versions that shared a state folder would each delete the other's index.
        tempfile.TemporaryDirectory() as state,
        subprocess.Popen(
            arguments,
            stdout=log,
            stderr=log,
            cwd=folder,
            env=os.environ | {"XDG_STATE_HOME": state},
        ) as process,
        httpx.Client(base_url=url, timeout=600, trust_env=False) as http,
    ):
        try:
            if not _becomes_healthy(process, http):
                log.seek(0)
                sys.exit(f"{arguments[0]} did not start:\n{log.read().decode(errors='replace')}")
            yield Server(url, process.pid, http, state)
        finally:
            process.kill()


def _becomes_healthy(process: subprocess.Popen[bytes], http: httpx.Client) -> bool:
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if http.get("/health").is_success:
                return True
        time.sleep(0.02)
    return False

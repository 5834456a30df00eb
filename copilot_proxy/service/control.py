"""Starts and stops the server in the background."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

import copilot_proxy
from copilot_proxy.config.folders import config_folder
from copilot_proxy.errors import SetupError
from copilot_proxy.network.addresses import local_url
from copilot_proxy.service import logs
from copilot_proxy.service.launch import (
    HUGE_PAGES,
    Launch,
    last_start_file,
    launch_for_editor,
)
from copilot_proxy.service.running import (
    ServerRecord,
    background_server,
    find_server,
    running_servers,
)
from copilot_proxy.settings import Settings

GRACE_SECONDS = 30
ANSWER_SECONDS = 15  # long enough for the server to give up on an upstream that is silent
POLL_SECONDS = 0.05

# With no console, and deaf to the terminal's Ctrl-C.
if sys.platform == "win32":
    _DETACHED = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
else:
    _DETACHED = 0


def start(launch: Launch) -> ServerRecord:
    """Shows the server's output until it answers."""
    server = _start(launch, logs.show)
    launch.files_only().save(last_start_file())
    return server


def start_for_editor() -> str:
    """The URL of a server that answers. Nothing of the current folder reaches a new one."""
    while (server := find_server()) and not server.url:
        time.sleep(POLL_SECONDS)
    return str((server or _start(launch_for_editor(), show=lambda _: None)).url)


def url_for_editor() -> str:
    """Where the server is, or where `start_for_editor` would put it."""
    server = find_server()
    return (server and server.url) or _url_of(launch_for_editor().settings())


def already_serving(settings: Settings) -> ServerRecord | None:
    """The server that would make a new one needless."""
    in_its_place = (server for server in running_servers() if server.url == _url_of(settings))
    return background_server() or next(in_its_place, None)


def stop(server: ServerRecord, grace_seconds: float = GRACE_SECONDS) -> None:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(server.pid)  # it will not signal a later owner of the id
        if not server.is_alive:
            return
        for send in process.terminate, process.kill:
            send()
            deadline = time.monotonic() + grace_seconds
            while time.monotonic() < deadline:
                if not process.is_running() or process.status() == psutil.STATUS_ZOMBIE:
                    return
                time.sleep(POLL_SECONDS)
        raise SetupError(f"Could not stop process {server.pid}.")


def daemon_command(launch_file: Path | str) -> list[str]:
    return [sys.executable, "-m", "copilot_proxy", "daemon", str(launch_file)]


def wait_until_it_answers(
    is_coming: Callable[[], bool], log_position: int, show: Callable[[bytes], None]
) -> ServerRecord:
    last_line = "it gave no reason"
    with logs.log_path().open("rb") as log:
        log.seek(log_position)
        while True:
            # In this order: of two that start at once, one ends after the other has registered.
            may_come, server = is_coming(), background_server()
            if output := logs.read_on(log):
                show(output)
                last_line = output.decode(errors="replace").strip().rpartition("\n")[2]
            if server and server.url and _answers(server.url):
                return server
            if not (server or may_come):
                cause = last_line.removeprefix("error: ")
                raise SetupError(f"The server did not start: {cause}")
            time.sleep(POLL_SECONDS)


def _start(launch: Launch, show: Callable[[bytes], None]) -> ServerRecord:
    launch.settings()  # a fault in them needs no process to be found
    config_folder().mkdir(parents=True, exist_ok=True)
    with logs.open_log() as log:
        position = log.tell()
        child = subprocess.Popen(
            daemon_command("-"),
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            cwd=config_folder(),
            # The caller's own path may lead into the project that it stands in.
            env={
                **HUGE_PAGES,
                **os.environ,
                "PYTHONPATH": str(Path(copilot_proxy.__file__).parents[1]),
            },
            start_new_session=True,
            creationflags=_DETACHED,
        )
    try:
        assert child.stdin
        with suppress(BrokenPipeError), child.stdin:
            child.stdin.write(launch.as_json())
        return wait_until_it_answers(lambda: child.poll() is None, position, show)
    except KeyboardInterrupt:
        child.terminate()
        raise


def _answers(url: str) -> bool:
    """With any status: a server starts even if its upstream is down."""
    try:
        httpx.get(f"{url}/health", timeout=ANSWER_SECONDS, trust_env=False)
    except httpx.TransportError:
        return False
    return True


def _url_of(settings: Settings) -> str:
    return local_url(settings.host, settings.port)

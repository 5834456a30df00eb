"""The one launcher. `launch.sh`, `start`, editors and the login service all run its daemon."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock

from copilot_proxy.config.files import make_private_folder
from copilot_proxy.config.folders import config_folder, state_folder
from copilot_proxy.config.sources import CHECKOUT
from copilot_proxy.errors import SetupError
from copilot_proxy.network.addresses import local_url
from copilot_proxy.network.client import NoAnswer, ask
from copilot_proxy.service import logs
from copilot_proxy.service.launch import HUGE_PAGES, Launch, last_start_file, launch_for_editor
from copilot_proxy.service.running import ServerRecord, background_servers, running_servers

GRACE_SECONDS = 30
ANSWER_SECONDS = 15  # long enough for the server to give up on an upstream that is silent
POLL_SECONDS = 0.05

# With no console, and deaf to the terminal's Ctrl-C.
if sys.platform == "win32":
    _DETACHED = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
else:
    _DETACHED = 0


def start_lock() -> FileLock:
    """Return the lock that is held to register or stop a server, so a start waits for a stop."""
    return FileLock(make_private_folder(state_folder()) / "start.lock")


def restart_lock() -> FileLock:
    """Return the lock that keeps an editor from starting a server during a restart."""
    return FileLock(make_private_folder(state_folder()) / "restart.lock")


def staying_servers() -> list[ServerRecord]:
    """Return the running servers, once all that are stopping have gone."""
    while True:
        with restart_lock(), start_lock():
            servers = running_servers()
        if not any(server.is_stopping for server in servers):
            return servers
        time.sleep(POLL_SECONDS)


def already_serving(launch: Launch, *, on_any_port: bool) -> ServerRecord | None:
    """Return the server that makes a new one needless."""
    settings = launch.settings()
    url = local_url(settings.host, settings.port)
    in_its_place = (
        server
        for server in staying_servers()
        if server.url == url
        or (server.is_background and (on_any_port or server.port == settings.port))
    )
    return next(in_its_place, None)


def start(launch: Launch) -> ServerRecord:
    """Start a server in the background, and show its output until it answers."""
    server = _start(launch, logs.show)
    launch.files_only().save(last_start_file())
    return server


def restart(server: ServerRecord, launch: Launch) -> ServerRecord:
    """Replace a background server. The new one gets its environment, such as its choice of GPU."""
    environment = psutil.Process(server.pid).environ()
    stop([server])
    return _start(launch, logs.show, environment)


def start_for_editor() -> ServerRecord:
    """Return a server that answers. Nothing of the current folder reaches a new one."""
    while (servers := staying_servers()) and not servers[0].url:
        time.sleep(POLL_SECONDS)
    return servers[0] if servers else _start(launch_for_editor(), show=lambda _: None)


@contextmanager
def followed(server: ServerRecord) -> Iterator[None]:
    """After the block, show the server's log until it ends. An interruption stops the server."""
    try:
        yield
        logs.show_log(0, goes_on=lambda: server.is_alive)
    finally:
        stop([server])
    if server.has_crashed:
        raise SetupError("The server has crashed.")


def stop(servers: Sequence[ServerRecord], grace_seconds: float = GRACE_SECONDS) -> None:
    with start_lock():
        for server in servers:
            with suppress(psutil.NoSuchProcess):
                _end(server, grace_seconds)


def daemon_command(launch_file: Path | str) -> list[str]:
    return [sys.executable, "-m", "copilot_proxy", "daemon", str(launch_file)]


def wait_until_it_answers(
    port: int, is_coming: Callable[[], bool], log_position: int, show: Callable[[bytes], None]
) -> ServerRecord:
    last_line = "it gave no reason"
    with logs.log_path().open("rb") as log:
        log.seek(log_position)
        while True:
            # In this order: of two that start at once, one ends after the other has registered.
            may_come = is_coming()
            server = next((each for each in background_servers() if each.port == port), None)
            if output := logs.read_on(log):
                show(output)
                last_line = output.decode(errors="replace").strip().rpartition("\n")[2]
            if server and server.url:
                # Any status will do: a server starts even if its upstream is down.
                with suppress(NoAnswer):
                    ask(server.endpoint(), "/health", seconds=ANSWER_SECONDS)
                    return server
            if not (server or may_come):
                raise SetupError(f"The server did not start: {last_line.removeprefix('error: ')}")
            time.sleep(POLL_SECONDS)


def _start(
    launch: Launch, show: Callable[[bytes], None], environment: Mapping[str, str] = os.environ
) -> ServerRecord:
    port = launch.settings().port  # a fault in the settings needs no process to be found
    with logs.open_log() as log:
        position = log.tell()
        child = subprocess.Popen(
            daemon_command("-"),
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            cwd=make_private_folder(config_folder()),
            # The caller's own path may lead into the project that it stands in.
            env={**HUGE_PAGES, **environment, "PYTHONPATH": str(CHECKOUT)},
            start_new_session=True,
            creationflags=_DETACHED,
        )
    try:
        assert child.stdin
        with suppress(BrokenPipeError), child.stdin:
            child.stdin.write(launch.as_json())
        return wait_until_it_answers(port, lambda: child.poll() is None, position, show)
    except (KeyboardInterrupt, SystemExit):
        child.terminate()
        raise


def _end(server: ServerRecord, grace_seconds: float) -> None:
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

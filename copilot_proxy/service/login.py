"""Installs and removes the service that starts the server at login."""

import shlex
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from copilot_proxy.errors import SetupError
from copilot_proxy.service import control, logs
from copilot_proxy.service.launch import Launch, service_file
from copilot_proxy.service.managers import Manager, forget_restarts, manager_for
from copilot_proxy.service.running import ServerRecord, background_servers

LAUNCH_SECONDS = 30  # for the manager to start a process


def install(launch: Launch) -> tuple[Path, ServerRecord]:
    """A service that does not start is taken back, and any earlier one put in its place."""
    port = launch.settings().port
    manager, earlier = _manager(), Launch.read(service_file())
    with logs.open_log() as log:
        position = log.tell()
    try:
        _enable(manager, launch)
        server = _wait_for_server(port, position)
        # Keys that are added later must not be refused at the next login.
        launch.with_flags({"no_keys": False}).save(service_file())
        return manager.path, server
    except SetupError:
        _remove(manager)
        if earlier:
            with suppress(SetupError):
                _enable(manager, earlier)
        raise


def uninstall() -> Path | None:
    manager = _manager()
    if not (manager.path.exists() or service_file().exists()):
        return None
    control.stop(background_servers())
    _remove(manager)
    return manager.path


def _manager() -> Manager:
    return manager_for(control.daemon_command(service_file()))


def _enable(manager: Manager, launch: Launch) -> None:
    _remove(manager)
    launch.save(service_file())
    manager.path.parent.mkdir(parents=True, exist_ok=True)
    manager.path.write_bytes(manager.content)
    control.stop(background_servers())
    for command in manager.enable:
        _run(command)


def _remove(manager: Manager) -> None:
    for command in manager.disable if manager.path.exists() else ():
        with suppress(SetupError):  # the manager may never have heard of it
            _run(command)
    manager.path.unlink(missing_ok=True)
    service_file().unlink(missing_ok=True)
    forget_restarts()


def _wait_for_server(port: int, log_position: int) -> ServerRecord:
    deadline = time.monotonic() + LAUNCH_SECONDS

    def is_coming() -> bool:
        """Whether the server may yet appear. Once it has logged a line, it has a record."""
        return logs.log_path().stat().st_size == log_position and time.monotonic() < deadline

    return control.wait_until_it_answers(port, is_coming, log_position, logs.show)


def _run(command: list[str]) -> None:
    advice = "`copilot-proxy start` needs no service."
    try:
        result = subprocess.run(
            command, capture_output=True, text=True, errors="replace", check=False
        )
    except OSError as error:
        raise SetupError(f"Cannot run {command[0]}: {error.strerror}. {advice}") from None
    if result.returncode:
        cause = " ".join((result.stderr or result.stdout).split()).rstrip(".")
        raise SetupError(f"`{shlex.join(command)}` failed: {cause}. {advice}")

"""Which of this user's servers are running.

Each keeps a record in the state folder, and holds it open for as long as it lives. A record that
its process does not hold is stale, so an id that has passed to another program is never signalled.
"""

import json
import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Lock, Thread
from typing import Literal, TextIO
from urllib.parse import urlsplit

import psutil
from pydantic import BaseModel, Field

from copilot_proxy.config.files import make_private_folder
from copilot_proxy.config.folders import config_folder, state_folder
from copilot_proxy.errors import SetupError
from copilot_proxy.network.addresses import local_url
from copilot_proxy.network.client import Endpoint, completions_url
from copilot_proxy.network.ports import avoid_airplay
from copilot_proxy.service.launch import Launch
from copilot_proxy.settings import Settings

logger = logging.getLogger(__name__)

RESTORE_SECONDS = 1  # between two looks at whether the record has been deleted


class ServerRecord(BaseModel, frozen=True):
    version: Literal[1] = 1
    pid: int = Field(default_factory=os.getpid)
    started_at: float = Field(default_factory=time.time)
    launch: Launch | None = None  # None for `serve`
    is_background: bool = False
    port: int | None = None  # as it was asked for
    keys_file: Path | None = None  # it asks for keys once this file's folder exists
    has_keys: bool = False
    workspaces: tuple[Path, ...] = ()  # those of --workspace
    state: Literal["starting", "ready", "unloaded"] = "starting"
    is_stopping: bool = False  # set before it gives up its port
    # The rest is known once it has started.
    url: str | None = None
    owner_token: str | None = Field(default=None, repr=False)
    model: str | None = None
    model_file: Path | None = None
    device: str | None = None
    kernels: str | None = None  # those that run on the CPU

    @property
    def is_alive(self) -> bool:
        try:
            process = psutil.Process(self.pid)
            if sys.platform == "win32":
                # open_files misses files there. A later owner of the id began after the record.
                return process.create_time() <= self.started_at and _path_of(self.pid).exists()
            held = process.open_files()
        except psutil.Error:
            return False
        return any(Path(file.path) == _path_of(self.pid) for file in held)

    @property
    def has_crashed(self) -> bool:
        """Whether the server died and left its record behind, which a clean exit deletes."""
        return not self.is_alive and _path_of(self.pid).exists()

    def endpoint(self, api_key: str | None = None) -> Endpoint:
        """Return the way to this very process. Once it stops, another account may take its port."""
        path = _path_of(self.pid)
        try:
            process = psutil.Process(self.pid)
        except psutil.Error:
            raise SetupError("The server has just stopped.") from None

        def holds_its_port() -> bool:
            with suppress(psutil.Error):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    return (now := _read(path)) is not None and not now.is_stopping
            return False

        return Endpoint(completions_url(str(self.url)), api_key, self.owner_token, holds_its_port)


class Registration:
    """This process's record. Each change is a new line, so a reader never sees half of one."""

    def __init__(self, record: ServerRecord) -> None:
        self.record = record
        self._path = _path_of(record.pid)
        self._file: TextIO | None = None
        self._lock = Lock()

    def open(self) -> None:
        for folder in state_folder(), config_folder():
            if folder.exists() or folder == state_folder():
                make_private_folder(folder)
        make_private_folder(self._path.parent)
        self._path.touch(mode=0o600)  # it holds the owner's token
        with self._lock:
            self._file, earlier = self._path.open("w", encoding="utf-8"), self._file
        if earlier:
            earlier.close()
        self.update()

    def update(self, **changes: object) -> None:
        with self._lock, suppress(OSError):  # a full disk is no reason to stop serving
            self.record = self.record.model_copy(update=changes)
            if self._file:
                # pydantic's own JSON cannot hold a path that is not UTF-8.
                line = json.dumps(self.record.model_dump(), default=str)
                print(line, file=self._file, flush=True)

    def restore_until(self, stop: Event) -> None:
        """Write the record again if it is deleted, or nothing could find or stop this server."""
        while not stop.wait(RESTORE_SECONDS):
            with suppress(OSError):
                if not self._path.exists():
                    self.open()

    def close(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()
                self._path.unlink()


@contextmanager
def registered(record: ServerRecord) -> Iterator[Registration]:
    registration, stop = Registration(record), Event()
    try:
        for stale in (other for other in _records() if not other.is_alive):
            _path_of(stale.pid).unlink(missing_ok=True)
        registration.open()
    except OSError as error:
        if record.is_background:
            raise
        logger.warning("`status` and editors will not find this server: %s", error)
    restorer = Thread(target=registration.restore_until, args=[stop], name="record", daemon=True)
    restorer.start()
    try:
        yield registration
    finally:
        stop.set()
        restorer.join()
        registration.close()


def running_servers() -> list[ServerRecord]:
    """Return those in the background first, and of each kind the newest first."""
    alive = (record for record in _records() if record.is_alive)
    return sorted(alive, key=lambda record: (not record.is_background, -record.started_at))


def find_server() -> ServerRecord | None:
    return next(iter(running_servers()), None)


def server_meant_by(settings: Settings, *, is_strict: bool = False) -> ServerRecord | None:
    """Return the ready server on the settings' port. Unless `is_strict`, any other will do."""
    ready = [server for server in running_servers() if server.url]
    if is_strict or settings.model_fields_set & {"host", "port"}:
        for server in ready:
            if settings.port in (server.port, urlsplit(str(server.url)).port):
                return server
    return None if is_strict else next(iter(ready), None)


def port_to_listen_on(settings: Settings) -> int:
    """A port that the user named, or that a server of theirs holds, is never swapped."""
    url = local_url(settings.host, settings.port)
    if "port" in settings.model_fields_set or any(s.url == url for s in running_servers()):
        return settings.port
    return avoid_airplay(settings.host, settings.port)


def background_servers() -> list[ServerRecord]:
    return [server for server in running_servers() if server.is_background]


def _records() -> Iterator[ServerRecord]:
    return filter(None, map(_read, _folder().glob("*.jsonl")))


def _read(path: Path) -> ServerRecord | None:
    try:
        return ServerRecord.model_validate(json.loads(path.read_bytes().split(b"\n")[-2]))
    except (OSError, IndexError, ValueError):
        return None


def _folder() -> Path:
    return (state_folder() / "servers").resolve()


def _path_of(pid: int) -> Path:
    return _folder() / f"{pid}.jsonl"

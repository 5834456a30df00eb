"""Which of this user's servers are running.

Each keeps a record in the state folder, and holds it open for as long as it lives. A record that
its process does not hold is stale, so an id that has passed to another program is never signalled.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, TextIO

import psutil
from pydantic import BaseModel, Field

from copilot_proxy.config.folders import state_folder


class ServerRecord(BaseModel, frozen=True):
    version: Literal[1] = 1
    pid: int = Field(default_factory=os.getpid)
    started_at: float = Field(default_factory=time.time)
    is_background: bool = False  # started by `start`, by an editor or at login
    keys_file: Path | None = None
    state: Literal["starting", "ready", "unloaded"] = "starting"
    # The rest is known once it has started.
    url: str | None = None
    model: str | None = None
    model_file: Path | None = None
    device: str | None = None

    @property
    def is_alive(self) -> bool:
        try:
            held = psutil.Process(self.pid).open_files()
        except psutil.Error:
            return False
        return any(Path(file.path) == _path_of(self.pid) for file in held)


class Registration:
    """This process's record. Each change is a new line, so a reader never sees half of one."""

    def __init__(self, record: ServerRecord, file: TextIO | None) -> None:
        self._record, self._file = record, file
        self.update()

    def update(self, **changes: object) -> None:
        self._record = self._record.model_copy(update=changes)
        # pydantic's own JSON cannot hold a path that is not UTF-8.
        line = json.dumps(self._record.model_dump(), default=str)
        if self._file:
            with suppress(OSError):  # a full disk is no reason to stop serving
                print(line, file=self._file, flush=True)


@contextmanager
def registered(*, is_background: bool = False) -> Iterator[Registration]:
    record = ServerRecord(is_background=is_background)
    path = _path_of(record.pid)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for stale in (other for other in _records() if not other.is_alive):
            _path_of(stale.pid).unlink(missing_ok=True)
        file = path.open("w", encoding="utf-8")
    except OSError:
        if is_background:
            raise
        file = None  # as in a container with a read-only home, where nobody looks for it
    try:
        yield Registration(record, file)
    finally:
        if file:
            with suppress(OSError):
                file.close()
                path.unlink()


def running_servers() -> list[ServerRecord]:
    """The one in the background first, and then the newest."""
    alive = (record for record in _records() if record.is_alive)
    return sorted(alive, key=lambda record: (not record.is_background, -record.started_at))


def find_server() -> ServerRecord | None:
    return next(iter(running_servers()), None)


def background_server() -> ServerRecord | None:
    server = find_server()
    return server if server and server.is_background else None


def _records() -> Iterator[ServerRecord]:
    for path in _folder().glob("*.jsonl"):
        with suppress(OSError, IndexError, ValueError):
            yield ServerRecord.model_validate(json.loads(path.read_bytes().split(b"\n")[-2]))


def _folder() -> Path:
    return (state_folder() / "servers").resolve()


def _path_of(pid: int) -> Path:
    return _folder() / f"{pid}.jsonl"

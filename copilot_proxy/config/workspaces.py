"""The folders that the user lets a server on this machine index, and where their indexes lie."""

import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from converter.files import exclusively
from copilot_proxy.config.files import make_private_folder, write_private
from copilot_proxy.config.folders import config_folder, state_folder
from copilot_proxy.config.stored import AbsolutePath, read_stored
from copilot_proxy.errors import SetupError

LETTING_GO_SECONDS = 5  # by which a running server has closed a workspace that left the list


class _List(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: Literal[1]
    folders: list[AbsolutePath]


def list_path() -> Path:
    return config_folder() / "workspaces.json"


def index_path(workspace: Path) -> Path:
    """Return the index's file. Its folder holds all that is stored of the workspace."""
    name = hashlib.sha256(os.fsencode(workspace)).hexdigest()[:16]
    return state_folder() / "indexes" / name / "index.db"


def prepare_index_folder() -> None:
    """Make the folder of all indexes private, and delete those of format 1 from it.

    They hold removed text, and some belong to folders that will never be opened again.
    """
    folder = make_private_folder(make_private_folder(state_folder()) / "indexes")
    for file in folder.glob("*/index.sqlite*"):
        file.unlink(missing_ok=True)


def why_unfit(folder: Path) -> str | None:
    """Say why a folder cannot be a workspace. A home folder holds much besides code."""
    folder = folder.resolve()
    with suppress(PermissionError):  # it may become readable; until then its index is empty
        if not folder.is_dir():
            return f"{folder} is not a folder"
    if folder == folder.parent or Path.home().resolve().is_relative_to(folder):
        return f"{folder} is a home or root folder, or holds one. Name a project's folder"
    return None


def read_workspaces() -> list[Path]:
    stored = read_stored(list_path(), _List, "list of workspaces")
    return stored.folders if stored else []


def add_workspace(folder: Path) -> Path:
    """Add a folder to the list, and return it as it is listed."""
    if reason := why_unfit(folder):
        raise SetupError(f"{reason}.")
    if not os.access(folder, os.R_OK | os.X_OK):
        raise SetupError(f"{folder} cannot be read.")
    folder = folder.resolve()
    with _editing() as folders:
        if folder not in folders:
            folders.append(folder)
    return folder


def remove_workspace(folder: Path) -> Path:
    """Take a folder off the list and delete its index, even one that `--workspace` made."""
    folder = folder.resolve()
    if folder not in read_workspaces() and not index_path(folder).parent.exists():
        raise SetupError(f"{folder} is no workspace. `copilot-proxy workspace list` names them.")
    with _editing() as folders:
        folders[:] = [other for other in folders if other != folder]
    delete_index(folder, patience=LETTING_GO_SECONDS)
    return folder


def delete_index(workspace: Path, *, patience: float = 0) -> None:
    """Try for `patience` seconds, since a server may still be writing files there."""
    stored, deadline = index_path(workspace).parent, time.monotonic() + patience
    while True:
        shutil.rmtree(stored, ignore_errors=True)
        if not stored.exists():
            return
        if time.monotonic() >= deadline:
            raise SetupError(f"Cannot delete {stored}. Stop the server, and try again.")
        time.sleep(0.05)


@contextmanager
def _editing() -> Iterator[list[Path]]:
    path = list_path()
    try:
        make_private_folder(path.parent)
        with exclusively(path.resolve()):
            folders = read_workspaces()
            yield folders
            content = _List(version=1, folders=folders).model_dump_json(indent=2)
            write_private(path, f"{content}\n".encode())
    except OSError as error:
        raise SetupError(f"Cannot write the list of workspaces {path}: {error.strerror}.") from None

"""Brings an index up to date with the disk. As a program, it does so at a low priority."""

import shutil
import signal
import sqlite3
import sys
import time
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path

import psutil

from copilot_proxy.config.workspaces import index_path, why_unfit
from copilot_proxy.errors import SetupError
from copilot_proxy.project.files import LeftOut, read_source, walk
from copilot_proxy.project.index import WAITING, Index

MAX_PROJECT_BYTES = 10**9
PAST_THE_LIMIT = "past the workspace's limit of 1 GB"
MIN_FREE_BYTES = 500_000_000
DISK_IS_FULL = "for lack of disk space"
FILES_PER_COMMIT = 100
# Changed rules are looked for, and removed text is erased, this often. Both fit into a minute.
UPKEEP_SECONDS = 15


def note_changes(index: Index, root: Path, only: Collection[str] | None = None) -> int:
    """Forget changed and removed files, and queue new ones. Return the number of changes."""
    folders = list(walk(root, only))
    with index.writing():
        if only is None:
            index.keep_folders(folder.path for folder in folders)
            index.reconsider(PAST_THE_LIMIT)
            index.reconsider(DISK_IS_FULL)
        return sum(map(index.keep_files, folders))


def read_waiting(index: Index, root: Path) -> bool:
    """Index the queued files until upkeep is due. Return whether all were read."""
    waiting, room = [*index.left_out_as(WAITING).items()], MAX_PROJECT_BYTES - index.size()
    due_at = time.monotonic() + 2 * UPKEEP_SECONDS
    for start in range(0, len(waiting), FILES_PER_COMMIT):
        if time.monotonic() > due_at:
            return False
        is_full = is_disk_full(index.path)
        with index.writing():
            for file, stamp in waiting[start : start + FILES_PER_COMMIT]:
                try:
                    if is_full or file.size > room:
                        raise LeftOut(DISK_IS_FULL if is_full else PAST_THE_LIMIT)
                    index.add_text(file, read_source(root, file.path, stamp))
                    room -= file.size
                except LeftOut as reason:
                    index.leave_out(file, str(reason))
    return True


def list_left_out(root: Path) -> list[tuple[str, str]]:
    """Return each file or whole folder that is not indexed, with the reason. It needs no server."""
    if reason := why_unfit(root):
        raise SetupError(f"{reason}.")
    root = root.resolve()
    found: dict[str, str] = {}
    for folder in walk(root):
        found |= folder.left_out
        for path, stamp in folder.files.items():
            try:
                read_source(root, path, stamp)
            except LeftOut as cause:
                found[path] = str(cause)
    with suppress(sqlite3.DatabaseError), closing(Index(index_path(root))) as index:
        for limit in PAST_THE_LIMIT, DISK_IS_FULL:
            found |= {file.path: limit for file in index.left_out_as(limit)}
    return sorted(found.items())


def is_disk_full(index_file: Path) -> bool:
    """Whether the index must stop growing. Erasing removed text needs room to rewrite it."""
    return shutil.disk_usage(index_file).free < MIN_FREE_BYTES + index_file.stat().st_size // 2


def main(root: Path, path: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl+C on the server reaches us too
    with suppress(psutil.AccessDenied):  # it has inherited a lower priority still
        psutil.Process().nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10))
    try:
        index, is_done = Index(path), False
        while not is_done:
            note_changes(index, root)
            index.erase_removed_text()
            is_done = read_waiting(index, root)
    except sqlite3.DatabaseError:
        sys.exit(1)  # the server builds it again, and says so if that fails too


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))

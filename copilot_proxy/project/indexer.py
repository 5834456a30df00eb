"""Brings an index up to date with the disk. As a program, it does so at a low priority."""

import os
import signal
import sqlite3
import sys
from collections.abc import Collection
from pathlib import Path

import psutil

from copilot_proxy.project.files import LeftOut, read_source, walk
from copilot_proxy.project.index import Index

MAX_PROJECT_BYTES = 10**9
PAST_THE_LIMIT = "past the workspace's limit of 1 GB"
FILES_PER_COMMIT = 100


def note_changes(index: Index, root: Path, only: Collection[str] | None = None) -> int:
    """Forget what has changed or gone, in all folders or only these. Counts the changes."""
    folders = list(walk(root, only))
    with index.writing():
        if only is None:
            index.keep_folders({folder.path: folder.fault for folder in folders})
            index.reconsider(PAST_THE_LIMIT)
        return sum(
            index.keep_files(folder.path, {path: _stamp(s) for path, s in folder.files.items()})
            for folder in folders
        )


def read_waiting(index: Index, root: Path) -> None:
    waiting, room = index.waiting(), MAX_PROJECT_BYTES - index.size()
    for start in range(0, len(waiting), FILES_PER_COMMIT):
        with index.writing():
            for file in waiting[start : start + FILES_PER_COMMIT]:
                try:
                    if file.size > room:
                        raise LeftOut(PAST_THE_LIMIT)
                    index.add_text(file, read_source(root, file.path, file.size))
                    room -= file.size
                except LeftOut as reason:
                    index.leave_out(file, str(reason))


def _stamp(status: os.stat_result) -> tuple[str, int]:
    return f"{status.st_mtime_ns} {status.st_ctime_ns}", status.st_size


def main(root: Path, path: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl+C on the server reaches us too
    psutil.Process().nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10))
    try:
        index = Index(path)
        note_changes(index, root)
        read_waiting(index, root)
    except sqlite3.DatabaseError:
        sys.exit(1)  # the server builds it again, and says so if that fails too


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))

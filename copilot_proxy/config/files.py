"""Writes files that are never seen half written, and folders that only their owner can open.

The installer imports this before any package is installed, so it uses only the standard library.
"""

import os
import tempfile
from pathlib import Path


def make_private_folder(path: Path) -> Path:
    """Create the folder, or close an existing one to other accounts, and return it."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    if os.name == "posix" and path.stat().st_mode & 0o077:
        path.chmod(0o700)
    return path


def write_private(path: Path, data: bytes) -> None:
    """Replace a file in one of our own folders. Only the owner can read either."""
    make_private_folder(path.parent)
    replace_file(path, data, mode=0o600)


def replace_file(path: Path, data: bytes, *, mode: int) -> None:
    """Replace the file in one step. If `path` is a link, it goes on pointing at the file."""
    path = Path(os.path.realpath(path))
    descriptor, name = tempfile.mkstemp(".partial", f".{path.name}.", path.parent)
    partial = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        partial.chmod(mode)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)

"""Small file-system tools shared by downloading, converting and verifying."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from rich.filesize import decimal

from converter.errors import ConversionError
from converter.progress import say

_READ_BYTES = 1 << 20


def read_blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while block := file.read(_READ_BYTES):
            yield block


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    for block in read_blocks(path):
        digest.update(block)
    return digest.hexdigest()


def read_json_object(path: Path) -> dict[str, Any]:
    try:
        # Given bytes, json detects the byte-order marks and UTF-16 that Windows editors write.
        value = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ConversionError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise ConversionError(f"{path} does not hold a JSON object")
    return value


def require_space(
    folder: Path, size: int, purpose: str, error: type[ConversionError] = ConversionError
) -> None:
    free = shutil.disk_usage(folder).free
    if free < size:
        raise error(f"{purpose} needs {decimal(size)}, but {folder} has {decimal(free)} free")


def lock_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.lock")


def is_held(lock: Path) -> bool:
    try:
        with FileLock(lock, blocking=False):
            return False
    except Timeout:
        return True


@contextmanager
def exclusively(path: Path) -> Iterator[None]:
    """Wait until no other process is writing `path`. A killed holder's lock ends with it."""
    lock = FileLock(lock_of(path))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say(f"Waiting for another process that is writing {path}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()

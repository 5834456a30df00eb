"""Writes a model directory so that a kill at any moment leaves the old model or none."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from converter.errors import ConversionError, name_some
from converter.files import exclusively, read_blocks, require_space
from converter.manifest import MANIFEST_NAME, FileRecord, Manifest, find_damage, read_manifest
from converter.progress import Advance, byte_progress, say

Block = bytes | memoryview

_LITTER = {".DS_Store", "Thumbs.db", "__pycache__"}


@dataclass(frozen=True, slots=True)
class OutputFile:
    """A file to be written. Its size is known at once; its content is made block by block."""

    name: str
    size: int
    blocks: Callable[[], Iterable[Block]]
    content: bytes | None = None  # for a file that is made in memory

    @classmethod
    def of_text(cls, name: str, text: str) -> "OutputFile":
        content = text.encode()
        return cls(name, len(content), lambda: [content], content)

    @classmethod
    def copy_of(cls, name: str, path: Path) -> "OutputFile":
        return cls(name, path.stat().st_size, lambda: read_blocks(path))


@contextmanager
def reserved(out: Path) -> Iterator[None]:
    """Wait for any other writer of `out`, and refuse a place that cannot safely be replaced."""
    if os.path.ismount(out):
        raise ConversionError(f"{out} is a mount point: write to a directory inside it")
    if out.is_file():
        raise ConversionError(f"{out} is a file, but the output is a directory")
    out.parent.mkdir(parents=True, exist_ok=True)
    with exclusively(out):
        _check_replaceable(out)
        yield


def write_directory(out: Path, manifest: Manifest, files: list[OutputFile]) -> None:
    """Replace `out` with these files and their manifest. The caller must have `reserved` it."""
    staging = out.with_name(f".{out.name}.partial")
    retired = out.with_name(f".{out.name}.replaced")
    for leftover in (staging, retired):
        shutil.rmtree(leftover, ignore_errors=True)
    if _is_current(out, manifest):
        say(f"{out} is up to date")
        return
    require_space(out.parent, sum(file.size for file in files), "the converted model")
    try:
        records = _write_all(staging, files)
        text = manifest.model_copy(update={"files": records}).model_dump_json(indent=1)
        _write_all(staging, [OutputFile.of_text(MANIFEST_NAME, text + "\n")])
        _check_replaceable(out)  # a long conversion leaves time to put something there
        if out.exists():
            out.rename(retired)
        staging.rename(out)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    shutil.rmtree(retired, ignore_errors=True)


def _check_replaceable(out: Path) -> None:
    advice = "move it away or choose another directory"
    try:
        manifest = read_manifest(out)
    except ConversionError as error:
        raise ConversionError(f"{error}; {out} is left alone: {advice}") from None
    ours = {MANIFEST_NAME, *manifest.files} if manifest else set()
    for path in out.rglob("*"):
        name = path.relative_to(out)
        if not path.is_dir() and name.as_posix() not in ours and _LITTER.isdisjoint(name.parts):
            raise ConversionError(
                f"{out} holds {name}, which the converter did not write: {advice}"
            )


def _is_current(out: Path, wanted: Manifest) -> bool:
    existing = read_manifest(out)
    if existing is None or existing.recipe != wanted.recipe:
        return False
    if damage := find_damage(out, existing):
        say(f"Converting again, because {name_some(damage, separator='; ')}")
    return not damage


def _write_all(folder: Path, files: list[OutputFile]) -> dict[str, FileRecord]:
    """Write the files. Each is synced to the disk while the next is being made."""
    records, syncs = {}, []
    size = sum(file.size for file in files)
    with byte_progress("Converting", size) as advance, ThreadPoolExecutor(1) as disk:
        for file in files:
            records[file.name] = _write(folder / file.name, file, advance)
            syncs.append(disk.submit(_sync, folder / file.name))
    for sync in syncs:
        sync.result()
    return records


def _sync(path: Path) -> None:
    """Without this a power cut could keep the rename and lose the data."""
    with path.open("r+b") as stream:
        os.fsync(stream.fileno())


def _write(path: Path, file: OutputFile, advance: Advance) -> FileRecord:
    path.parent.mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256()
    with path.open("wb") as stream:
        for block in file.blocks():
            digest.update(block)
            advance(stream.write(block))
        if stream.tell() != file.size:
            raise ConversionError(f"{file.name} came to {stream.tell()} bytes, not {file.size}")
    return FileRecord(size=file.size, sha256=digest.hexdigest())

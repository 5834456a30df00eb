"""`manifest.json`: what a converted directory is, and the size and checksum of each file."""

from pathlib import Path, PurePosixPath
from typing import Literal

from pydantic import BaseModel, PositiveInt, ValidationError, field_validator

from converter.errors import ConversionError, first_problem
from converter.files import read_json_object, sha256_of
from converter.progress import byte_progress

MANIFEST_NAME = "manifest.json"
MANIFEST_VERSION = 1

# FasterTransformer as in FauxPilot's image (5.0), or its last release (backend 1.4).
BackendVersion = Literal["old", "new"]


class FileRecord(BaseModel, frozen=True):
    size: int
    sha256: str


class Manifest(BaseModel, frozen=True):
    version: int = MANIFEST_VERSION
    target: Literal["ft", "gguf", "transformers"]
    source: str
    architecture: str  # the checkpoint's `model_type`
    dtype: str
    context_length: PositiveInt
    tensor_parallel: PositiveInt = 1
    pipeline_parallel: PositiveInt = 1
    backend_version: BackendVersion | None = None
    interleave: PositiveInt | None = None
    tokenizer: str | None = None  # the relative path of tokenizer.json; a GGUF holds its own
    recipe: str = ""  # a digest of the inputs and options; if it is the same, nothing is redone
    files: dict[str, FileRecord] = {}

    @field_validator("files")
    @classmethod
    def _stay_inside(cls, files: dict[str, FileRecord]) -> dict[str, FileRecord]:
        for name in map(PurePosixPath, files):
            if name.is_absolute() or ".." in name.parts:
                raise ValueError(f"{name} is outside the directory")
        return files


def read_manifest(directory: Path) -> Manifest | None:
    """The directory's manifest, or None if it has none, as with one made by FauxPilot."""
    path = directory / MANIFEST_NAME
    if not path.is_file():
        return None
    fields = read_json_object(path)
    if fields.get("version") != MANIFEST_VERSION:
        raise ConversionError(
            f"{path} has version {fields.get('version')!r}, "
            f"but this release reads version {MANIFEST_VERSION}"
        )
    try:
        manifest = Manifest.model_validate(fields)
    except ValidationError as error:
        raise ConversionError(f"{path} is damaged: {first_problem(error)}") from None
    if not manifest.files:
        raise ConversionError(f"{path} is damaged: it lists no files")
    return manifest


def find_damage(directory: Path, manifest: Manifest, *, quick: bool = False) -> list[str]:
    """Describe each file that differs from its record. `quick` compares only sizes."""
    sizes = {name: record.size for name, record in manifest.files.items()}
    problems = wrong_sizes(directory, sizes)
    if not quick:
        whole = [name for name in sizes if name not in problems]
        with byte_progress("Verifying", sum(sizes[name] for name in whole)) as advance:
            for name in whole:
                if sha256_of(directory / name) != manifest.files[name].sha256:
                    problems[name] = "has the wrong checksum"
                advance(sizes[name])
    return [f"{name} {problem}" for name, problem in problems.items()]


def wrong_sizes(directory: Path, sizes: dict[str, int]) -> dict[str, str]:
    problems = {}
    for name, size in sizes.items():
        path = directory / name
        if not path.is_file():
            problems[name] = "is missing"
        elif path.stat().st_size != size:
            problems[name] = f"has {path.stat().st_size:,} bytes instead of {size:,}"
    return problems

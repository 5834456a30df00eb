"""Checks a model directory. FasterTransformer only warns of a bad file, then answers garbage."""

from dataclasses import dataclass
from pathlib import Path

from converter.errors import ConversionError, VerificationError, name_some
from converter.manifest import MANIFEST_NAME, find_damage, read_manifest, wrong_sizes
from converter.targets.fastertransformer.layout import CONFIG_NAME, expected_sizes

# FauxPilot's Python-backend directories hold no weights: Triton downloads them.
_FAUXPILOT_PYTHON_FILES = ("py-model/config.pbtxt", "py-model/1/model.py")


@dataclass(frozen=True, slots=True)
class Verified:
    files: int
    checked: str


def verify(directory: Path, *, quick: bool = False) -> Verified:
    """Raise VerificationError, naming the bad files, unless all is well. `quick` reads no data."""
    try:
        verified, problems = _examine(directory, quick)
    except OSError as error:
        raise ConversionError(f"{error.filename or directory}: {error.strerror}") from None
    if problems:
        summary = name_some(problems, limit=3, separator="; ")
        raise VerificationError(f"{directory} must be converted again: {summary}", problems)
    return verified


def _examine(directory: Path, quick: bool) -> tuple[Verified, list[str]]:
    if not directory.is_dir():
        raise ConversionError(f"{directory} is not a directory")
    if manifest := read_manifest(directory):
        verified = Verified(len(manifest.files), "sizes" if quick else "sizes and checksums")
        return verified, find_damage(directory, manifest, quick=quick)
    if (directory / CONFIG_NAME).is_file():
        sizes = expected_sizes(directory)
        problems = [f"{name} {problem}" for name, problem in wrong_sizes(directory, sizes).items()]
        return Verified(len(sizes), "sizes only, as there is no manifest"), problems
    if (directory / "py-model").is_dir():
        missing = [name for name in _FAUXPILOT_PYTHON_FILES if not (directory / name).is_file()]
        verified = Verified(len(_FAUXPILOT_PYTHON_FILES), "names only, as there is no manifest")
        return verified, [f"{name} is missing" for name in missing]
    raise ConversionError(f"{directory} has neither {MANIFEST_NAME} nor {CONFIG_NAME}")

"""The source files of a folder, and their lines of code."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from copilot_proxy.clients.evaluation.parsing import LANGUAGES
from copilot_proxy.errors import SetupError

LINE_LENGTHS = range(8, 121)
MAX_FILE_BYTES = 500_000
_NOT_OWN_CODE = {"node_modules", "vendor", "venv", "site-packages", "build", "dist", "target"}
_COMMENT = re.compile(r"#|//|/?\*|\"\"\"")


def source_files(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for folder, subfolders, names in os.walk(path):
        subfolders[:] = [
            name for name in subfolders if name[0] != "." and name not in _NOT_OWN_CODE
        ]
        files = (Path(folder, name) for name in names)
        yield from (file for file in files if file.suffix.lower() in LANGUAGES)


def read_source(path: Path) -> str:
    """Return the file's text, or "" for a file that is skipped."""
    with suppress(SetupError):
        return _read(path)
    return ""


def explain_skipped_files(path: Path) -> str | None:
    """Name the first source file under `path` that is skipped, and say why."""
    for file in sorted(source_files(path)):
        try:
            _read(file)
        except SetupError as cause:
            return f"Too little code can be read in {path}: {cause}."
    return None


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise SetupError(f"{path} is larger than {MAX_FILE_BYTES:,} bytes")
        text = path.read_bytes().decode("utf-8-sig") if path.is_file() else ""
        return re.sub("\r(?!\n)", "\n", text)  # editors send CRLF as it is, but never a lone CR
    except UnicodeError:
        raise SetupError(f"{path} is not UTF-8") from None
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from None


def code_lines(text: str) -> list[re.Match[str]]:
    """Find the lines worth suggesting. A match's first group is the line without its indent."""
    return [
        line
        for line in re.finditer(r"^[ \t]*(\S(?:.*\S)?)", text, re.M)
        if line.start() and len(line[1]) in LINE_LENGTHS and not _COMMENT.match(line[1])
    ]

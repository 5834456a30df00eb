"""The source files of a folder, and their lines of code."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from copilot_proxy.clients.evaluation.parsing import LANGUAGES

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
        yield from (Path(folder, name) for name in names if Path(name).suffix in LANGUAGES)


def read_source(path: Path) -> str:
    """Empty for what is unreadable, not UTF-8, or too large to be source code."""
    with suppress(OSError, UnicodeError):
        if path.is_file() and path.stat().st_size <= MAX_FILE_BYTES:
            return path.read_bytes().decode("utf-8-sig")
    return ""


def code_lines(text: str) -> list[re.Match[str]]:
    """The lines worth suggesting. Each match's group is the line without its indent."""
    return [
        line
        for line in re.finditer(r"^[ \t]*(\S(?:.*\S)?)", text, re.M)
        if line.start() and len(line[1]) in LINE_LENGTHS and not _COMMENT.match(line[1])
    ]

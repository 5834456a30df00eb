"""Writes `.env` so that bash, Compose and our own reader all read the same values."""

import itertools
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from copilot_proxy.config.envfile import VERSION, VERSION_KEY
from copilot_proxy.config.files import replace_file

_HEADER = "# Written by ./setup.sh. example.env explains every key."


def write_env_file(path: Path, values: Mapping[str, str]) -> Path | None:
    """Write the file, and return the backup of the old one. No earlier backup is overwritten."""
    lines = [
        f"{key}={quote(value)}" for key, value in {VERSION_KEY: str(VERSION), **values}.items()
    ]
    content = "\n".join([_HEADER, *lines, ""]).encode()
    backup = None
    if path.exists():
        if path.read_bytes() == content:
            return None
        names = (f"{path.name}.backup{f'.{n}' if n else ''}" for n in itertools.count())
        backup = next(file for file in map(path.with_name, names) if not file.exists())
        shutil.copy2(path, backup)
    replace_file(path, content, mode=0o600)  # it may hold a token
    return backup


def quote(value: str) -> str:
    if re.fullmatch(r"[\w@%+=:,./-]*", value):
        return value
    # Compose, unlike bash, gives a backslash a meaning inside single quotes.
    if not re.search(r"['\\]", value):
        return f"'{value}'"
    return '"' + re.sub(r'["\\$]', r"\\\g<0>", value) + '"'

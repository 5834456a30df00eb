"""Writes `.env` so that bash, Compose and our own reader all read the same values."""

import itertools
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from copilot_proxy.config.envfile import VERSION, VERSION_KEY

_HEADER = "# Written by ./setup.sh. example.env explains every key."


def write_env_file(path: Path, values: Mapping[str, str]) -> Path | None:
    """Returns the backup of the file that was there. No earlier backup is overwritten."""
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
    partial = path.with_name(f"{path.name}.backup.partial")
    # The file may hold a token.
    with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(content)
    partial.replace(path)
    return backup


def quote(value: str) -> str:
    if re.fullmatch(r"[\w@%+=:,./-]*", value):
        return value
    # Compose, unlike bash, gives a backslash a meaning inside single quotes.
    if not re.search(r"['\\]", value):
        return f"'{value}'"
    return '"' + re.sub(r'["\\$]', r"\\\g<0>", value) + '"'

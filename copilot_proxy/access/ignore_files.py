"""Reads files in the syntax of .gitignore, and finds the rule that decides on a path."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec


class UnusableRules(OSError):
    """An ignore file exists, and we cannot tell what it ignores."""


class Rule(NamedTuple):
    base: str  # the folder that the pattern is relative to, with a slash at its end
    pattern: str  # without a leading "!" or a trailing slash
    ignores: bool
    is_for_folders: bool
    spec: GitIgnoreSpec


def read_rules(file: Path, base: Path) -> tuple[Rule, ...]:
    """Return the file's rules, or none if there is no such file. Raises UnusableRules."""
    if not (os.access(file, os.F_OK) and file.is_file()):
        return ()
    try:
        text = file.read_text("utf-8-sig", "surrogateescape")
    except OSError as error:
        raise UnusableRules(f"{file.name} cannot be read: {error.strerror}") from None
    if "\0" in text:  # git passes over such rules in silence, though the user relies on them
        raise UnusableRules(f"{file.name} has UTF-16 text, as PowerShell writes: save it as UTF-8")
    return _parse(text, base.as_posix().rstrip("/") + "/")


def last_match(rules: Sequence[Rule], path: Path, is_folder: bool) -> Rule | None:
    """Return the last rule that matches the path itself, whatever is said of its parents."""
    whole = path.as_posix()
    for rule in reversed(rules):
        is_below = whole.startswith(rule.base) and whole != rule.base
        applies = is_below and (is_folder or not rule.is_for_folders)
        if applies and rule.spec.match_file(_as_git_matches(whole[len(rule.base) :])):
            return rule
    return None


def _as_git_matches(text: str) -> str:
    """Spell a pattern or a path so that pathspec matches as git does.

    Git's `?` stands for one byte. And pathspec lets a pattern match everything below a folder, so
    that `!*/` would bring back every file: the same ending on pattern and path prevents that.
    """
    return os.fsencode(text).decode("latin-1") + "/\0"


@lru_cache(maxsize=256)
def _parse(text: str, base: str) -> tuple[Rule, ...]:
    rules = []
    for line in (re.sub(r"(?<!\\) +$", "", line) for line in text.split("\n")):
        pattern = line.removeprefix("!").removesuffix("/")
        if not pattern or line.startswith("#") or pattern.endswith("\\"):
            continue
        anchored = f"/{pattern.removeprefix('/')}" if "/" in pattern else f"**/{pattern}"
        with suppress(ValueError):  # git too passes over a line that is no pattern
            spec = GitIgnoreSpec.from_lines([_as_git_matches(re.sub(r"/\*\*$", "/**/*", anchored))])
            rules.append(Rule(base, pattern, not line.startswith("!"), line.endswith("/"), spec))
    return tuple(rules)

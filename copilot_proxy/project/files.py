"""Which of a folder's files are the project's own source, and their text."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from fnmatch import translate
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from copilot_proxy.access.secret_files import is_secret_file, may_hold_secrets
from copilot_proxy.engines.tokenizers.base import MAX_RUN

IGNORE_FILES = ".gitignore", ".copilot-proxy-ignore"  # the later one has the last word
MAX_FILE_BYTES = 500_000
MAX_MEAN_LINE_LENGTH = 200

_OTHERS_CODE = frozenset({"node_modules", "site-packages", "__pycache__"})
_GENERATED_NAMES = (
    *("*.lock", "*-lock.json", "*-lock.yaml", "go.sum", "*.map", "*.svg", "*.snap", "*.log"),
    *("*.ipynb", "*_pb2.py", "*.pb.*", "*.generated.*", "*.min.*", "*~", "*.swp", "#*#"),
)
_GENERATED_NAME = re.compile("|".join(map(translate, _GENERATED_NAMES)))
_GENERATED_HEADING = re.compile(
    r"^\W*(?:.*@generated|(?:this )?(?:\w+ (?:is |was )?)?(?:auto\w*[- ]?)?generated\b"
    r"|.*generated.*do not (?:edit|modify))",
    re.IGNORECASE | re.MULTILINE,
)
_LONG_RUN = re.compile(rf"(?<!\S)\S{{{MAX_RUN}}}|(?<!\s)\s{{{MAX_RUN}}}")


class LeftOut(Exception):
    """Its argument is the reason, as the user is told it."""


class Folder(NamedTuple):
    """Paths are relative to the root, with forward slashes. A folder's is empty or ends in one."""

    path: str
    files: dict[str, os.stat_result]
    fault: str = ""  # why nothing in it is indexed


class _Rules(NamedTuple):
    base: str  # the absolute path that the patterns are relative to, with a slash at its end
    patterns: GitIgnoreSpec


def walk(root: Path, only: Collection[str] | None = None) -> Iterator[Folder]:
    """The folders that are not ignored, or only the named ones of them. No link is followed."""
    try:
        pending = [("", _rules_from_above(root))]
    except (OSError, UnicodeError) as error:
        yield Folder("", {}, _fault(error))
        return
    while pending:
        path, inherited = pending.pop()
        folder = root / path
        try:
            rules = inherited + _read_rules(folder, IGNORE_FILES)
            files, subfolders = _list(folder, rules)
        except (OSError, UnicodeError) as error:
            yield Folder(path, {}, _fault(error))
            continue
        if only is None or path in only:
            yield Folder(path, {path + name: status for name, status in files.items()})
        for inner in (f"{path}{name}/" for name in subfolders):
            if only is None or any(wanted.startswith(inner) for wanted in only):
                pending.append((inner, rules))


def read_source(root: Path, path: str, size: int) -> str:
    """With line feeds for line ends. Raises LeftOut."""
    name = path.rpartition("/")[2].lower()
    if is_secret_file(path):
        raise LeftOut("may hold secrets")
    if _GENERATED_NAME.match(name):
        raise LeftOut("generated")
    if size > MAX_FILE_BYTES:
        raise LeftOut(f"over {MAX_FILE_BYTES // 1000} kB")
    try:
        with open(root / path, encoding="utf-8-sig", opener=_not_through_a_link) as file:
            text = file.read(MAX_FILE_BYTES)
    except OSError:
        raise LeftOut("unreadable") from None
    except UnicodeDecodeError:
        raise LeftOut("binary, or not UTF-8") from None
    if "\0" in text:
        raise LeftOut("binary, or not UTF-8")
    if len(text) > MAX_MEAN_LINE_LENGTH * (text.count("\n") + 2) or _LONG_RUN.search(text):
        raise LeftOut("minified")
    if _GENERATED_HEADING.search("\n".join(text[:1000].split("\n")[:5])):
        raise LeftOut("generated")
    if may_hold_secrets(path, text):
        raise LeftOut("may hold secrets")
    return text


def _not_through_a_link(path: str, flags: int) -> int:
    """The file may have been replaced by one since its folder was listed."""
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0))


def _list(folder: Path, rules: list[_Rules]) -> tuple[dict[str, os.stat_result], list[str]]:
    files, subfolders, base = {}, [], _base(folder)
    with os.scandir(folder) as entries:
        for entry in entries:
            name = entry.name
            # A name that is not printable may not be UTF-8, or would break a prompt's lines.
            if name.startswith(".") or name in _OTHERS_CODE or not name.isprintable():
                continue
            with suppress(FileNotFoundError):
                status = entry.stat(follow_symlinks=False)
                if getattr(status, "st_reparse_tag", 0):  # a link or a junction, on Windows
                    continue
                if entry.is_dir(follow_symlinks=False):
                    is_environment = Path(entry, "pyvenv.cfg").exists()
                    if not (is_environment or _is_ignored(f"{base}{name}/", rules)):
                        subfolders.append(name)
                elif entry.is_file(follow_symlinks=False) and not _is_ignored(base + name, rules):
                    files[name] = status
    return files, subfolders


def _is_ignored(path: str, rules: list[_Rules]) -> bool:
    """The nearest file that speaks of the path decides."""
    verdicts = (r.patterns.check_file(path[len(r.base) :]).include for r in reversed(rules))
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _rules_from_above(root: Path) -> list[_Rules]:
    """Those of the repository that the root lies in."""
    folders = [root, *root.parents]
    depth = next((n for n, folder in enumerate(folders) if (folder / ".git").exists()), 0)
    rules = _read_rules(folders[depth], [".git/info/exclude"])
    for folder in reversed(folders[1 : depth + 1]):
        rules += _read_rules(folder, IGNORE_FILES)
    return rules


def _read_rules(folder: Path, names: Collection[str]) -> list[_Rules]:
    files = [folder / name for name in names if (folder / name).is_file()]
    lines = [line for file in files for line in file.read_text("utf-8-sig").split("\n")]
    patterns = GitIgnoreSpec([])
    for line in lines:
        with suppress(ValueError):  # git too passes over a line that is no pattern
            patterns += GitIgnoreSpec.from_lines([line])
    return [_Rules(_base(folder), patterns)] if files else []


def _base(folder: Path) -> str:
    return folder.as_posix().rstrip("/") + "/"


def _fault(error: OSError | UnicodeError) -> str:
    is_encoding = isinstance(error, UnicodeError)
    return "folders whose ignore file is not UTF-8" if is_encoding else "unreadable folders"

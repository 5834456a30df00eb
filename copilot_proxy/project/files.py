"""Lists the files of a workspace that may be read, and reads those that are source."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from fnmatch import translate
from pathlib import Path
from typing import NamedTuple

from copilot_proxy.access.ignore_files import UnusableRules
from copilot_proxy.access.readable import Entry, Scope, judge
from copilot_proxy.access.secret_files import blank_secrets
from copilot_proxy.engines.tokenizers.base import MAX_RUN

MAX_FILE_BYTES = 500_000
MAX_MEAN_LINE_LENGTH = 200

_PROSE_SUFFIXES = ".md", ".mdx", ".markdown", ".rst", ".txt", ".tex", ".adoc", ".org"
_GENERATED_NAMES = (
    *("*.lock", "*-lock.json", "*-lock.yaml", "go.sum", "*.map", "*.svg", "*.snap", "*.log"),
    *("*.ipynb", "*_pb2.py", "*.pb.*", "*.generated.*", "*.min.*", "*~", "*.swp", "#*#"),
)
_GENERATED_NAME = re.compile("|".join(map(translate, _GENERATED_NAMES)))
_GENERATED_HEADING = re.compile(
    r"^\W*(?:.*@generated|.*generated.*do not (?:edit|modify)"
    r"|(?:this )?(?:(?:file|code|module|class) (?:is |was |has been )?)?(?:auto\w*[- ]?)?generated"
    r"(?: (?:by|from|with|using|on|automatically|file|code)\b|[^\w\n]*$))",
    re.IGNORECASE | re.MULTILINE,
)
_LONG_RUN = re.compile(rf"(?<!\S)\S{{{MAX_RUN}}}|(?<!\s)\s{{{MAX_RUN}}}")
# Such a name is not UTF-8, or would break a prompt's lines.
_UNUSABLE_NAME = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


class LeftOut(Exception):
    """A file is not indexed. The argument is the reason that the user is given."""


class Stamp(NamedTuple):
    """What is known of a file before it is read. If any of it changes, the file is read again."""

    times: str
    size: int
    is_asked_for: bool  # by a "!" rule, so it is indexed even if it looks generated


class Folder(NamedTuple):
    """Paths are relative to the root, with forward slashes. A folder's is empty or ends in one."""

    path: str
    files: dict[str, Stamp]
    left_out: dict[str, str]  # the reason for each path


def walk(root: Path, only: Collection[str] | None = None) -> Iterator[Folder]:
    """Yield every folder that is not left out, or `only` some of them. No link is followed.

    It goes level by level, so that git is asked once for each level.
    """
    try:
        level = {"": Scope.of_root(root)}
    except OSError as error:
        yield Folder("", {}, {"./": _reason(error)})
        return
    while level:
        folders = {scope.folder: Folder(path, {}, {}) for path, scope in level.items()}
        entries = [e for scope in level.values() for e in _list(scope, folders[scope.folder], only)]
        level = {}
        for (scope, file, is_folder), verdict in zip(entries, judge(entries), strict=True):
            folder = folders[scope.folder]
            path = folder.path + file.name + "/" * is_folder
            try:
                if is_folder and (inner := scope.enter(file, verdict)):
                    if only is None or any(wanted.startswith(path) for wanted in only):
                        level[path] = inner
                elif verdict.reason:
                    folder.left_out[path] = verdict.reason
                else:
                    status = file.lstat()
                    times = f"{status.st_mtime_ns} {status.st_ctime_ns}"
                    folder.files[path] = Stamp(times, status.st_size, verdict.is_asked_for)
            except UnusableRules as error:  # it is still watched, for the file to be mended
                yield Folder(path, {}, {path: str(error)})
            except OSError as error:
                folder.left_out[path] = _reason(error)
        yield from (folder for folder in folders.values() if only is None or folder.path in only)


def read_source(root: Path, path: str, stamp: Stamp) -> str:
    """Return a file's text, with line feeds and without secret values. Raises LeftOut."""
    name = path.rpartition("/")[2].lower()
    if _GENERATED_NAME.match(name) and not stamp.is_asked_for:
        raise LeftOut("generated")
    if stamp.size > MAX_FILE_BYTES:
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
    if not stamp.is_asked_for:
        has_long_lines = len(text) > MAX_MEAN_LINE_LENGTH * (text.count("\n") + 2)
        if (has_long_lines and not name.endswith(_PROSE_SUFFIXES)) or _LONG_RUN.search(text):
            raise LeftOut("minified")
        if _GENERATED_HEADING.search("\n".join(text[:1000].split("\n")[:5])):
            raise LeftOut("generated")
    kept = blank_secrets(path, text, always_keeps_the_rest=stamp.is_asked_for)
    if text.strip() and not kept.strip():
        raise LeftOut("full of secrets")
    return kept


def _not_through_a_link(path: str, flags: int) -> int:
    """The file may have been replaced by a link since its folder was listed."""
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0))


def _list(scope: Scope, folder: Folder, only: Collection[str] | None) -> Iterator[Entry]:
    """Yield the entries that the rules must judge, and note the others in `folder`."""
    try:
        found = [entry for entry in os.scandir(scope.folder) if entry.name != ".git"]
    except OSError as error:
        folder.left_out[folder.path or "./"] = _reason(error)
        return
    for entry in found:
        with suppress(OSError):  # it is gone already, or its folder can be listed but not entered
            is_folder = entry.is_dir(follow_symlinks=False)
            is_junction = is_folder and getattr(os.lstat(entry), "st_reparse_tag", False)
            if is_junction or not (is_folder or entry.is_file(follow_symlinks=False)):
                folder.left_out[folder.path + entry.name] = "a link or a special file"
            elif _UNUSABLE_NAME.search(entry.name):
                folder.left_out[folder.path + entry.name] = "an unprintable name"
            elif is_folder or only is None or folder.path in only:
                yield Entry(scope, scope.folder / entry.name, is_folder)


def _reason(error: OSError) -> str:
    return str(error) if isinstance(error, UnusableRules) else "unreadable"

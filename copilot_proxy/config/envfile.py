"""The one reader of `.env`, so that the file means the same to the server, scripts and Compose.

Standard library only: the installer reads the port from it before any package is installed.
python-dotenv also differs from Compose on `$VAR`, `$$`, `$PWD` and Windows paths in quotes.
"""

import codecs
import os
import re
from collections import ChainMap
from collections.abc import Mapping
from pathlib import Path

from copilot_proxy.errors import SetupError

PREFIX = "COPILOT_PROXY_"
VERSION_KEY = PREFIX + "ENV_VERSION"
VERSION = 1
MAX_VALUE_LENGTH = 32_767  # Windows allows no longer variable

_SPACE = r"[^\S\n]*"
_LINE_END = rf"{_SPACE}(?:\#[^\n]*)?(?:\n|\Z)"
_EMPTY_LINE = re.compile(_LINE_END)
_ASSIGNMENT = re.compile(
    rf"""
    {_SPACE} (?:export[ \t]+)? (?P<key>[A-Za-z_][A-Za-z0-9_.-]*) {_SPACE} =
    (?: {_SPACE} '(?P<single>[^']*)'
      | {_SPACE} "(?P<double>[A-Za-z]:\\[^"\n]*|(?:\\.|[^"\\])*)"  # "C:\dir\" escapes nothing
      | (?!{_SPACE}["'“”‘’]) (?P<bare>(?:[^\n]*?\S)??) (?![^\s])
    ) {_LINE_END}
    """,  # noqa: RUF001
    re.VERBOSE | re.DOTALL,
)
_DOLLAR = r"""
    | \$(?P<dollar>\$)
    | \$(?P<name>[A-Za-z_]\w*)
    | \$\{(?P<braced>[A-Za-z_]\w*) (?:(?P<operator>:?-)(?P<default>[^{}]*))? \}
    | (?P<unsupported>\$[({])
"""
# Any other backslash stands for itself, which keeps Windows paths whole.
_IN_DOUBLE_QUOTES = re.compile(r'\\(?P<escaped>["\\$])' + _DOLLAR, re.VERBOSE | re.ASCII)
_IN_BARE_VALUE = re.compile(r"\\(?P<escaped>[ $])" + _DOLLAR, re.VERBOSE | re.ASCII)


def read_env_file(path: Path) -> dict[str, str]:
    """Return the file's settings, if it exists, by keys in capitals. No error quotes a value."""
    if not path.is_file():
        return {}
    try:
        text = _decode(path.read_bytes())
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None

    values: dict[str, str] = {}
    as_typed: dict[str, str] = {}
    home = os.path.expanduser("~")  # noqa: PTH111 (Path.home raises for a container's nameless user)
    # $PWD is the file's folder, so that the file means one thing wherever it is read from.
    outside = {"HOME": home, **os.environ, "PWD": str(path.absolute().parent)}
    position = 0
    while position < len(text):
        match = _EMPTY_LINE.match(text, position) or _ASSIGNMENT.match(text, position)
        try:
            if match is None:
                raise ValueError("expected KEY=value, with any quotes straight and closed")
            if match.re is _ASSIGNMENT:
                value = _value(match, ChainMap(outside, as_typed, values))
                values[match["key"].upper()] = as_typed[match["key"]] = value
        except ValueError as error:
            line_number = text.count("\n", 0, position) + 1
            raise SetupError(f"{path}, line {line_number}: {error}.") from None
        position = match.end()
    _check_version(path, values)
    return values


def _decode(data: bytes) -> str:
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell saves
    # A stray byte is harmless in a comment; in a value it is refused.
    text = data.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    return re.sub(r"(?<!\r)\r+\n|\r", "\n", text)


def _value(assignment: re.Match[str], variables: Mapping[str, str]) -> str:
    if any(re.search("[\0\ufffd]", part) for part in assignment.groups("")):
        raise ValueError("the value is not readable text; save the file as UTF-8")
    if assignment["single"] is not None:
        return assignment["single"]
    if assignment["double"] is not None:
        return _expand(assignment["double"], _IN_DOUBLE_QUOTES, variables)
    return _expand(assignment["bare"].strip(), _IN_BARE_VALUE, variables)


def _expand(text: str, syntax: re.Pattern[str], variables: Mapping[str, str]) -> str:
    def value_of(match: re.Match[str]) -> str:
        if match["unsupported"]:
            raise ValueError(
                "only $NAME, ${NAME} and ${NAME:-default} are expanded; "
                "put a literal value in single quotes"
            )
        if literal := match["escaped"] or match["dollar"]:
            return literal
        value = variables.get(match["name"] or match["braced"])
        if value or (value is not None and match["operator"] != ":-"):
            return value
        return _expand(match["default"] or "", syntax, variables)

    length = len(text)

    def substitute(match: re.Match[str]) -> str:
        nonlocal length
        value = value_of(match)
        length += len(value) - len(match[0])
        if length > MAX_VALUE_LENGTH:  # each line such as A=$A$A doubles it
            raise ValueError(f"the value expands to more than {MAX_VALUE_LENGTH:,} characters")
        return value

    return syntax.sub(substitute, re.sub(r"\A~(?=/|\Z)", "${HOME}", text))


def _check_version(path: Path, values: Mapping[str, str]) -> None:
    version = values.get(VERSION_KEY) or "1"
    if not re.fullmatch("[1-9][0-9]{0,8}", version):
        raise SetupError(f"{path}: {VERSION_KEY} must be a whole number, such as {VERSION}.")
    if int(version) > VERSION:
        raise SetupError(
            f"{path} is in format {version}, and this release reads up to {VERSION}. "
            "Upgrade copilot-proxy, or run ./setup.sh to write the file again."
        )

"""A window of the file that is quick to parse, and that parses if the file does.

It has the statements next to the cursor whole. Further off it has only the lines that open and
close the blocks around them.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from copilot_proxy.trim.cursor import indent_of
from copilot_proxy.trim.statements import continues

# Characters on each side: it goes on from the first to a statement's edge, but not past the second.
NEAR, FARTHEST = 300, 2500
_LONGEST_HEADER_IN_LINES = 6
_NOT_INDENTED_AS_CODE = "#", "//"


@lru_cache(64)
def outline_above(above: str, indent: int) -> str:
    lines, start = above.split("\n")[:-1], len(above)
    while lines and len(above) - start + len(lines[-1]) < FARTHEST:
        line = lines.pop()
        start -= len(line) + 1
        if _is_code(line) and indent_of(line) <= indent:
            indent = indent_of(line)
            if len(above) - start >= NEAR and _is_edge(line, above[start:], above[:start]):
                break
    headers = "".join(reversed(list(_headers(lines, indent))))
    return headers[-FARTHEST:] + above[start:]


@lru_cache(64)
def outline_below(below: str, indent: int) -> str:
    lines, end = below.split("\n")[::-1], 0
    while lines and end + len(line := lines[-1]) < FARTHEST:
        if _is_code(line) and indent_of(line) <= indent:
            if end >= NEAR and _is_edge(line, below[:end], below[end:]):
                break
            indent = indent_of(line)
        end += len(lines.pop()) + 1
    return below[:end] + "".join(_footers(lines[::-1], indent))[:FARTHEST] + "\n"


def _is_code(line: str) -> bool:
    return bool(line.strip()) and not line.startswith(_NOT_INDENTED_AS_CODE)


def _code_among(lines: Iterable[str]) -> Iterator[str]:
    """A long string's lines may have any indent."""
    is_in_string = False
    for line in lines:
        if line.count('"""') % 2:
            is_in_string = not is_in_string
        elif not is_in_string and _is_code(line):
            yield line


def _is_edge(line: str, kept: str, dropped: str) -> bool:
    """Whether a statement begins with the line, and not inside a string or a comment."""
    is_in_string = any(kept.count(q) % 2 and dropped.count(q) % 2 for q in ('"""', "`"))
    return not (continues(line) or is_in_string or line.lstrip().startswith(("*", ".")))


def _headers(lines: list[str], indent: int) -> Iterator[str]:
    """From the last to the first."""
    wrapped: list[str] = []  # deeper lines that may be the rest of a header
    is_continued = False  # the last line kept was such as `} else {`
    for line in _code_among(reversed(lines)):
        if indent_of(line) < indent:
            yield from wrapped if len(wrapped) < _LONGEST_HEADER_IN_LINES else ()
        elif indent_of(line) > indent:
            wrapped.append(f"{line}\n")
            continue
        elif not indent and not is_continued:
            return
        wrapped = []
        if indent_of(line) < indent or is_continued:
            indent, is_continued = indent_of(line), continues(line)
            yield f"{line}\n"


def _footers(lines: list[str], indent: int) -> Iterator[str]:
    is_closing = False
    for line in _code_among(lines):
        if indent_of(line) < indent or (is_closing and indent_of(line) == indent):
            indent, is_closing = indent_of(line), continues(line)
            if is_closing:
                yield f"{line}\n"
        elif not indent and not is_closing:
            return

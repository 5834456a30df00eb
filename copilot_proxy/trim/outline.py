"""Makes a short outline of the file, which is quick to parse and parses if the file does.

It has the statements next to the cursor whole. Further off it has only the lines that open and
close the blocks around them.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from copilot_proxy.trim.cursor import InsertionPoint, indent_of
from copilot_proxy.trim.statements import continues
from copilot_proxy.trim.unindented import PREPROCESSED

# Each side keeps NEAR characters and the rest of that statement, but never more than FARTHEST.
NEAR, FARTHEST = 300, 2500
_LONGEST_HEADER_IN_LINES = 6
# The lines whose indent says how deep they are.
_CODE, _TAG = re.compile(r"(?!#|//)\s*\S"), re.compile(r"\s*<")
# A preprocessor's blocks are not indented, so an outline cannot keep both of their ends.
_CONDITIONAL = re.compile(r"^[ \t]*#[ \t]*(?:if|el|endif).*", re.MULTILINE)


class _DepthReader(NamedTuple):
    code: re.Pattern[str]
    tab_width: int

    def depth_of(self, line: str) -> int | None:
        """Return the line's indent, or None if that says nothing of its depth, as for a comment."""
        return indent_of(line, self.tab_width) if self.code.match(line) else None


def outline(cursor: InsertionPoint) -> tuple[str, str]:
    """Return the outline above the cursor's line, and the outline below it."""
    grammar = cursor.syntax.grammar
    reader = _DepthReader(_TAG if grammar in ("html", "xml") else _CODE, cursor.tab_width)
    indent = cursor.indent_of(cursor.line_below if cursor.inserts_lines else cursor.before)
    return _outline(cursor.above, cursor.below, indent, reader, grammar)


@lru_cache(32)
def _outline(
    above: str, below: str, indent: int, reader: _DepthReader, grammar: str | None
) -> tuple[str, str]:
    above, below = _above(above, indent, reader), _below(below, indent, reader)
    if grammar in PREPROCESSED:
        return _CONDITIONAL.sub("", above), _CONDITIONAL.sub("", below)
    return above, below


def _above(above: str, indent: int, reader: _DepthReader) -> str:
    lines, start = above.split("\n")[:-1], len(above)
    while lines and len(above) - start + len(lines[-1]) < FARTHEST:
        line = lines.pop()
        start -= len(line) + 1
        if (depth := reader.depth_of(line)) is not None and depth <= indent:
            indent = depth
            if len(above) - start >= NEAR and _is_edge(line, above[start:], above[:start]):
                break
    headers = "".join(reversed(list(_headers(lines, indent, reader))))
    return headers[-FARTHEST:] + above[start:]


def _below(below: str, indent: int, reader: _DepthReader) -> str:
    lines, end = below.split("\n")[::-1], 0
    while lines and end + len(line := lines[-1]) < FARTHEST:
        if (depth := reader.depth_of(line)) is not None and depth <= indent:
            if end >= NEAR and _is_edge(line, below[:end], below[end:]):
                break
            indent = depth
        end += len(lines.pop()) + 1
    return below[:end] + "".join(_footers(lines[::-1], indent, reader))[:FARTHEST] + "\n"


def _code_among(lines: Iterable[str], reader: _DepthReader) -> Iterator[tuple[str, int]]:
    """Yield each line of code with its depth, skipping long strings, whose indent is arbitrary."""
    is_in_string = False
    for line in lines:
        if line.count('"""') % 2:
            is_in_string = not is_in_string
        elif not is_in_string and (depth := reader.depth_of(line)) is not None:
            yield line, depth


def _is_edge(line: str, kept: str, dropped: str) -> bool:
    """Whether a statement begins with the line, and not inside a string or a comment."""
    is_in_string = any(kept.count(q) % 2 and dropped.count(q) % 2 for q in ('"""', "`"))
    return not (continues(line) or is_in_string or line.lstrip().startswith(("*", ".")))


def _headers(lines: list[str], indent: int, reader: _DepthReader) -> Iterator[str]:
    """Yield the lines that open the enclosing blocks, innermost first."""
    wrapped: list[str] = []  # deeper lines that may be the rest of a header
    is_continued = False  # the last line kept was such as `} else {`
    for line, depth in _code_among(reversed(lines), reader):
        if depth < indent:
            yield from wrapped if len(wrapped) < _LONGEST_HEADER_IN_LINES else ()
        elif depth > indent:
            wrapped.append(f"{line}\n")
            continue
        elif not indent and not is_continued:
            return
        wrapped = []
        if depth < indent or is_continued:
            indent, is_continued = depth, continues(line)
            yield f"{line}\n"


def _footers(lines: list[str], indent: int, reader: _DepthReader) -> Iterator[str]:
    is_closing = False
    for line, depth in _code_among(lines, reader):
        if depth < indent or (is_closing and depth == indent):
            indent, is_closing = depth, continues(line)
            if is_closing:
                yield f"{line}\n"
        elif not indent and not is_closing:
            return

"""What the text around the cursor says about the suggestion that is due."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from copilot_proxy.languages.syntax import CLOSER_OF, Syntax, end_of_quote, marks, spans_lines

_MAX_DEPTH = 32
_FIRST_TRIPLE_QUOTE = re.compile(r'"""(\n)?')


@dataclass(frozen=True, slots=True, kw_only=True)
class Nesting:
    quote: str = ""
    is_quote_closed: bool = False  # by the suffix
    is_quote_recent: bool = False  # it was opened on the cursor's line
    unclosed: str = ""  # the closers that a suggestion should supply, outermost first
    closed: str = ""  # the closer after those, which the suffix holds
    is_closed_on_line: bool = False  # the rest of the line closes a bracket that is open


class _Bracket(NamedTuple):
    closer: str
    indent: int
    is_on_cursor_line: bool
    starts_line: bool = False


class _Open(NamedTuple):
    brackets: tuple[_Bracket, ...] = ()  # outermost first
    quote: str = ""
    has_marks: bool = False  # in the text that was read last


def indent_of(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))


def find_nesting(prefix: str, suffix: str, syntax: Syntax) -> Nesting:
    opened, quote, is_recent = _open_at_end(_without_cut_docstring(prefix), syntax)
    is_quote_closed = bool(quote) and _closes_quote(suffix, quote, syntax)
    closers = _unmatched_closers(suffix, syntax, quote if is_quote_closed else "")

    # Either end of the file may be missing, so brackets cannot simply be counted. Try leaving each
    # number of inner ones to the suggestion, and see when the suffix's closers fit best.
    limit = len(opened)
    if closers and closers[0].is_on_cursor_line:
        limit = sum(bracket.is_on_cursor_line for bracket in opened)
    fit, num_unclosed = max((_num_fitting(opened[n:], closers), n) for n in range(limit + 1))
    if not fit:
        num_unclosed = limit
    return Nesting(
        quote=quote,
        is_quote_closed=is_quote_closed,
        is_quote_recent=is_recent,
        unclosed="".join(bracket.closer for bracket in reversed(opened[:num_unclosed])),
        closed=closers[0].closer if closers else "",
        is_closed_on_line=fit > 0 and closers[0].is_on_cursor_line,
    )


def _without_cut_docstring(prefix: str) -> str:
    """A window that begins inside a docstring would turn all its strings and code inside out."""
    found = _FIRST_TRIPLE_QUOTE.search(prefix)
    if not found or not found[1]:
        return prefix
    before = prefix[: found.start()]
    return prefix if not before.strip() or _leads_to_string(before) else prefix[found.end() :]


def _leads_to_string(text: str) -> bool:
    """Whether a triple quote after this text would open a string, and not close one."""
    last_line = text.rstrip().rpartition("\n")[2]
    return bool(re.search(r"^#|[:=(,\[+]\s*[rbfu]{0,2}$|return$", last_line))


def _open_at_end(prefix: str, syntax: Syntax) -> tuple[list[_Bracket], str, bool]:
    """The open brackets, innermost first; the open quote; and whether it began on the last line."""
    line_start = prefix.rfind("\n") + 1
    above = _open_after_lines(prefix[:line_start], syntax)
    opened, quote, has_marks = _open_after(prefix[line_start:], syntax, above, is_cursor_line=True)
    return list(opened[::-1][:_MAX_DEPTH]), quote, has_marks


@lru_cache(256)
def _open_after_lines(lines: str, syntax: Syntax) -> _Open:
    return _open_after(lines, syntax, _Open(), is_cursor_line=False)


def _open_after(text: str, syntax: Syntax, before: _Open, *, is_cursor_line: bool) -> _Open:
    opened, quote, line_end, indent = list(before.brackets), before.quote, -1, 0
    for mark in marks(text, syntax, quote):
        if mark.start > line_end:
            start, line_end = _line_around(text, mark.start)
            indent = indent_of(text[start:line_end])
        if mark.kind == "open":
            opened.append(_Bracket(CLOSER_OF[mark.text], indent, is_cursor_line))
        elif mark.kind == "close" and opened and opened[-1].closer == mark.text:
            # The brace after a wrapped condition belongs to the condition's first line.
            indent = min(indent, opened.pop().indent)
        quote = mark.text if mark.kind == "quote" else ""
    return _Open(tuple(opened), quote, has_marks=line_end >= 0)


def _closes_quote(suffix: str, quote: str, syntax: Syntax) -> bool:
    if quote == syntax.comment:
        return False
    if quote == "/*":
        return "*/" in suffix.partition("/*")[0]
    if len(quote) == 3:  # counting would go wrong when the suffix ends inside another docstring
        before, found, _ = suffix.partition(quote)
        return bool(found) and not _leads_to_string(before)
    reach = suffix if spans_lines(quote) else suffix.partition("\n")[0]
    return re.sub(r"\\.", "", reach).count(end_of_quote(quote, syntax)) % 2 == 1


def _unmatched_closers(suffix: str, syntax: Syntax, quote: str) -> list[_Bracket]:
    closers: list[_Bracket] = []
    depth = 0
    for mark in marks(suffix, syntax, quote):
        if mark.kind == "close" and not depth:
            start, _ = _line_around(suffix, mark.start)
            before = suffix[start : mark.start]
            closers.append(_Bracket(mark.text, indent_of(before), not start, not before.strip()))
            if len(closers) == _MAX_DEPTH:
                break
        else:
            depth += (mark.kind == "open") - (mark.kind == "close")
    return closers


def _num_fitting(opened: list[_Bracket], closers: list[_Bracket]) -> int:
    count = 0
    for bracket, closer in zip(opened, closers, strict=False):
        is_aligned = closer.indent == bracket.indent or (
            closer.indent > bracket.indent and (not closer.starts_line or closer.closer != "}")
        )
        if closer.closer != bracket.closer or not (closer.is_on_cursor_line or is_aligned):
            break
        count += 1
    return count


def _line_around(text: str, position: int) -> tuple[int, int]:
    end = text.find("\n", position)
    return text.rfind("\n", 0, position) + 1, len(text) if end < 0 else end


REACH = 6000  # characters on each side; text further off decides nothing
NUM_FOLLOWING_LINES = 3

_ONLY_CLOSERS = re.compile(r"""[\s)\]}"'`;,:{]*""")


@dataclass(frozen=True, slots=True, kw_only=True)
class Cursor:
    syntax: Syntax
    before: str  # on the cursor's line
    after: str  # on the cursor's line, without trailing white space
    line_above: str  # the nearest with text
    lines_below: tuple[str, ...]  # the nearest few with text
    next_indent: int | None  # None at the end of the file
    nesting: Nesting
    ends_blocks: bool  # False for a client that ends them itself
    # The cursor is in front of a line, so a suggestion is whole lines and needs a line end.
    inserts_lines: bool
    may_replace: bool  # the editor can put a suggestion in place of text after the cursor

    @property
    def is_in_quote(self) -> bool:
        """A comment counts as one."""
        return bool(self.nesting.quote)

    @property
    def is_mid_line(self) -> bool:
        """Whether more follows on this line than an editor closes by itself."""
        return not _ONLY_CLOSERS.fullmatch(self.after)


def within_reach(prefix: str) -> tuple[str, str]:
    """The lines above and the cursor's own. The first stays the same while the second is typed."""
    line_start = prefix.rfind("\n") + 1
    line = prefix[max(line_start, len(prefix) - REACH) :]
    return prefix[max(0, line_start - REACH) : line_start] if len(line) < REACH else "", line


def read_cursor(
    prefix: str,
    suffix: str,
    syntax: Syntax,
    *,
    next_indent: int | None = None,
    ends_blocks: bool = True,
    may_replace: bool = False,
) -> Cursor:
    (above, before), suffix = within_reach(prefix), suffix[:REACH]
    inserts_lines = not before and bool(suffix.partition("\n")[0].strip())
    if inserts_lines:
        suffix = "\n" + suffix
    after, *below = (line.rstrip() for line in suffix.split("\n"))
    lines_below = tuple(filter(None, below))[:NUM_FOLLOWING_LINES]
    return Cursor(
        syntax=syntax,
        before=before,
        after=after,
        line_above=above.rstrip().rpartition("\n")[2],
        lines_below=lines_below,
        next_indent=indent_of(lines_below[0]) if lines_below else next_indent,
        nesting=find_nesting(above + before, suffix, syntax),
        ends_blocks=ends_blocks,
        inserts_lines=inserts_lines,
        may_replace=may_replace,
    )

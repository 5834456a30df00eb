"""The inputs of the trimming rules: the text around the cursor, and the model's draft."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from copilot_proxy.languages.lexer import nesting_after
from copilot_proxy.languages.syntax import Syntax

REACH = 6000  # characters on each side that are read for the language, and of the cursor's line
OUTLINE_REACH = 60_000  # and for the first and last lines of the blocks that the cursor is in
NUM_FOLLOWING_LINES = 8

OPENER_OF = {")": "(", "]": "[", "}": "{", ">": "<"}

_CLOSER = re.compile(r"""\s*(?:[)\]}>"'`]|\*/|-->)""")
_ONLY_CLOSERS = re.compile(r"""[\s)\]}>"'`;,:{]*""")
_EIGHT_SPACES = "\n" + " " * 8
_NEXT_TO_A_TAB_STOP = re.compile(r"\n(?: {6}|\t+  )")


def margin_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def indent_of(line: str, tab_width: int) -> int:
    return len(margin_of(line).expandtabs(tab_width))


def tab_width_in(text: str) -> int:
    """Return 8 for Emacs's mix, where a tab stands for eight spaces, and otherwise 4."""
    return 8 if _EIGHT_SPACES not in text and _NEXT_TO_A_TAB_STOP.search(text) else 4


def is_paired_in(text: str, position: int) -> bool:
    """Whether a closer has its opener earlier in the text, or a quote is escaped or in a word."""
    character, num_closed = text[position], 0
    if character not in OPENER_OF:
        return bool(re.match(r"\\.|\w'\w", text[position - 1 : position + 2] if position else ""))
    end = position
    while (opener := text.rfind(OPENER_OF[character], 0, end)) >= 0:
        num_closed += text.count(character, opener, end)
        if not num_closed:
            return True
        end, num_closed = opener, num_closed - 1
    return False


@dataclass(frozen=True, slots=True, kw_only=True)
class InsertionPoint:
    """The text around the cursor, as the trimming rules need it."""

    syntax: Syntax
    above: str  # the whole lines above the cursor's
    before: str  # the cursor's line, up to it
    after: str  # the rest of the cursor's line, without trailing white space
    below: str  # the whole lines below the cursor's
    lines_below: tuple[str, ...]  # the nearest few that are not blank
    tab_width: int
    next_indent: int | None  # None at the end of the file
    ends_blocks: bool  # False for a client that ends them itself
    # The cursor is in front of a line, so a suggestion is whole lines and needs a line end.
    inserts_lines: bool
    may_replace: bool  # the editor can put a suggestion in place of text after the cursor

    def indent_of(self, line: str) -> int:
        return indent_of(line, self.tab_width)

    @property
    def line_above(self) -> str:
        """The nearest line above that is not blank."""
        return self.above[-REACH:].rstrip().rpartition("\n")[2]

    @property
    def line_below(self) -> str:
        """The nearest line below that is not blank."""
        return self.lines_below[0] if self.lines_below else ""

    @property
    def is_before_closer(self) -> bool:
        first = self.after.lstrip()[:1]
        if first == "$" and first in self.syntax.quotes:
            return self.is_in_quote
        if first in ('"', "'", "`") and not self.has_only_closers_after:
            return self.after.count(first) % 2 == 1 or self.is_in_quote
        return bool(_CLOSER.match(self.after))

    @property
    def has_only_closers_after(self) -> bool:
        return bool(_ONLY_CLOSERS.fullmatch(self.after))

    @property
    def is_mid_line(self) -> bool:
        """Whether code follows that a suggestion must fit in front of, within this line."""
        return not (self.is_before_closer or self.has_only_closers_after)

    @property
    def is_in_quote(self) -> bool:
        """Whether this line has left a quote or a comment open."""
        return any(mark.kind == "quote" for mark in nesting_after(self.before, self.syntax).opened)


def within_reach(prefix: str, reach: int = REACH) -> tuple[str, str]:
    """Return the nearby lines above the cursor, and its own line up to it.

    The lines above stay the same while the cursor's is typed, so results for them can be cached.
    """
    line_start = prefix.rfind("\n") + 1
    line = prefix[max(line_start, len(prefix) - REACH) :]
    return prefix[max(0, line_start - reach) : line_start] if len(line) < REACH else "", line


def read_cursor(
    prefix: str,
    suffix: str,
    syntax: Syntax,
    *,
    next_indent: int | None = None,
    ends_blocks: bool = True,
    may_replace: bool = False,
) -> InsertionPoint:
    above, before = within_reach(prefix, OUTLINE_REACH)
    after, _, below = suffix[:OUTLINE_REACH].partition("\n")
    inserts_lines = not before and bool(after.strip())
    if inserts_lines:
        after, below = "", suffix[:OUTLINE_REACH]
    lines_below = tuple(filter(None, map(str.rstrip, below[:REACH].split("\n"))))
    tab_width = tab_width_in(f"{above[-REACH:]}{before}\n{below[:REACH]}")
    return InsertionPoint(
        syntax=syntax,
        above=above,
        before=before,
        after=after[:REACH].rstrip(),
        below=below,
        lines_below=lines_below[:NUM_FOLLOWING_LINES],
        tab_width=tab_width,
        next_indent=indent_of(lines_below[0], tab_width) if lines_below else next_indent,
        ends_blocks=ends_blocks,
        inserts_lines=inserts_lines,
        may_replace=may_replace,
    )


class Draft(NamedTuple):
    """The model's text so far. Each rule takes one, and returns the part that is safe to show."""

    text: str
    is_over: bool
    replaced_at: tuple[int, ...] = ()  # the draft's position of each character that it replaces
    is_piece: bool = False  # it ends where the model grew unsure, so it need not parse yet

    @property
    def num_replaced(self) -> int:
        return sum(position < len(self.text) for position in self.replaced_at)

    def end_at(self, position: int) -> "Draft":
        return self._replace(text=self.text[:position], is_over=True)

    def hold_from(self, position: int) -> "Draft":
        return self._replace(text=self.text[:position], is_over=False)

    def hold_line(self, line: "Line") -> "Draft":
        """Hold back this line, but keep the line end before it, which marks the last as whole."""
        return self.hold_from(max(0, line.start))


class Line(NamedTuple):
    text: str  # the first line includes what was typed before the cursor
    start: int  # in the draft, so at most 0 for the first line
    previous_end: int  # where the last line with text ended: the place to cut before this one
    is_whole: bool
    indent: int

    @property
    def text_start(self) -> int:
        """The line's first position in the draft that is neither indent nor typed by the user."""
        return max(0, self.start + len(margin_of(self.text)))

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def lines_with_text(cursor: InsertionPoint, draft: Draft) -> Iterator[Line]:
    """Yield the lines to which the draft has added more than white space."""
    start, previous_end = -len(cursor.before), 0
    for text in (cursor.before + draft.text).split("\n"):
        end = start + len(text)
        if draft.text[max(start, 0) : end].strip():
            is_whole = end < len(draft.text) or draft.is_over
            yield Line(text, start, previous_end, is_whole, cursor.indent_of(text))
            previous_end = end
        start = end + 1

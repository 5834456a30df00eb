"""The rules that trim a suggestion. `RULES`, at the end, has their order."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from copilot_proxy.languages.syntax import CLOSER_OF, Mark, end_of_quote, marks
from copilot_proxy.trim.cursor import Cursor, indent_of


class Draft(NamedTuple):
    """Each trimming rule takes a draft and returns what is certain of it."""

    text: str
    is_over: bool

    def end_at(self, position: int) -> "Draft":
        return Draft(self.text[:position], is_over=True)

    def hold_from(self, position: int) -> "Draft":
        return Draft(self.text[:position], is_over=False)


class Line(NamedTuple):
    text: str  # the first line includes what was typed before the cursor
    start: int  # in the draft, so at most 0 for the first line
    previous_end: int  # where the last line with text ended: the place to cut before this one
    is_whole: bool

    @property
    def indent(self) -> int:
        return indent_of(self.text)

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def lines_with_text(typed: str, draft: Draft) -> Iterator[Line]:
    """The lines to which the draft has added more than white space."""
    start, previous_end = -len(typed), 0
    for text in (typed + draft.text).split("\n"):
        end = start + len(text)
        if draft.text[max(start, 0) : end].strip():
            yield Line(text, start, previous_end, end < len(draft.text) or draft.is_over)
            previous_end = end
        start = end + 1


class State(NamedTuple):
    """How a draft is nested from `start` up to its next bracket or quote."""

    start: int
    num_owed: int  # closers that must still come before the suffix can follow
    num_own: int  # brackets that the draft itself has opened
    in_own_quote: bool  # one that the suffix does not close
    is_doubled: bool = False  # the mark before `start` closed what the suffix closes
    mark_start: int = 0


def states(cursor: Cursor, text: str) -> Iterator[State]:
    nesting = cursor.nesting
    owed, num_own = list(nesting.unclosed), 0
    in_suffixes_quote = nesting.is_quote_closed
    in_comment = nesting.quote == cursor.syntax.comment
    in_own_quote = bool(nesting.quote) and not in_suffixes_quote and not in_comment
    yield State(0, 0 if in_suffixes_quote or in_comment else len(owed), 0, in_own_quote)
    for mark in marks(text, cursor.syntax, nesting.quote):
        is_doubled = in_suffixes_quote or _is_suffixes_closer(mark, owed, cursor)
        if mark.kind == "open":
            owed.append(CLOSER_OF[mark.text])
            num_own += 1
        elif owed and mark.kind == "close" and mark.text == owed[-1]:
            owed.pop()
            num_own = max(0, num_own - 1)
        in_suffixes_quote = False
        end = mark.start + len(mark.text)
        yield State(end, len(owed), num_own, mark.kind == "quote", is_doubled, mark.start)


def _is_suffixes_closer(mark: Mark, owed: list[str], cursor: Cursor) -> bool:
    return mark.kind == "close" and not owed and mark.text == cursor.nesting.closed


def end_before_doubled_closer(cursor: Cursor, draft: Draft) -> Draft:
    for state in states(cursor, draft.text):
        if state.is_doubled:
            return draft.end_at(state.mark_start)
    if cursor.nesting.is_quote_closed and not draft.is_over:
        closing = end_of_quote(cursor.nesting.quote, cursor.syntax)
        return draft.hold_from(len(draft.text.rstrip(closing[0])))
    return draft


def end_before_rest_of_line(cursor: Cursor, draft: Draft) -> Draft:
    """Where the model goes on to write what is already there."""
    if not cursor.after:
        return draft
    # In `f(▮, b)`, the text `g(a, b)` only seems to: its bracket is its own.
    may_be_nested = cursor.is_mid_line and not cursor.nesting.is_closed_on_line
    all_states = list(states(cursor, draft.text))
    ends = [state.start for state in all_states[1:]] + [len(draft.text)]
    for state, end in zip(all_states, ends, strict=True):
        is_nested = bool(state.num_owed or state.in_own_quote)
        if is_nested and not may_be_nested:
            continue
        for position in range(state.start, end):
            if cut := _cut_if_rest(cursor.after, draft, position, is_nested=is_nested):
                return cut
    return draft


def _cut_if_rest(rest: str, draft: Draft, position: int, *, is_nested: bool) -> Draft | None:
    tail, has_line_end, _ = draft.text[position : position + len(rest) + 1].partition("\n")
    if tail.startswith(rest) and not is_nested:
        return draft.end_at(position)
    if not tail or not rest.startswith(tail):
        return None
    if not (draft.is_over or has_line_end):
        return draft.hold_from(position)
    is_repeat = tail == rest if is_nested else not _splits_word(rest, len(tail))
    return draft.end_at(position) if is_repeat else None


def _splits_word(text: str, position: int) -> bool:
    return text[position - 1 : position + 1].replace("_", "a").isalnum()


# A line that begins so belongs to the statement above, although it is indented no deeper.
_CONTINUING_WORDS = (
    *("else", "elif", "elsif", "elseif", "except", "catch", "finally", "rescue", "ensure"),
    *("end", "fi", "done", "esac", "then", "do", "until", "where"),
)
_FIRST_WORD = re.compile(r"\s*(\w+|\S?)")
_DOCSTRING_ENDS = ('"""', "'''")


def end_with_scope(cursor: Cursor, draft: Draft) -> Draft:
    if cursor.is_mid_line:
        line, has_more, _ = draft.text.partition("\n")
        return draft.end_at(len(line)) if has_more else draft
    lines = list(lines_with_text(cursor.before, draft))
    if not cursor.ends_blocks or not lines:
        return draft
    head, *others = lines
    if head.start > 0 and head.indent < indent_of(cursor.before):
        # The model has left the cursor's block before saying anything.
        if _is_undecided(head):
            return draft.hold_from(0)
        if not _continues(head.text):
            return draft.end_at(0)

    opener_indent = _indent_of_empty_block(cursor, head)
    if opener_indent is None and head.end < len(draft.text) and _is_complete(cursor, head):
        return draft.end_at(head.end)
    return _follow_body(cursor, draft, head.indent, opener_indent, others)


def _follow_body(
    cursor: Cursor, draft: Draft, indent: int, opener_indent: int | None, lines: list[Line]
) -> Draft:
    all_states = list(states(cursor, draft.text))
    for line in lines:
        state = next(state for state in reversed(all_states) if state.start <= line.start)
        is_sibling = line.indent == indent and (opener_indent is not None or state.num_own > 0)
        if line.indent > indent or is_sibling or _is_in_new_string(cursor, state):
            continue
        if line.indent != (indent if opener_indent is None else opener_indent):
            return draft.end_at(line.previous_end)
        if _is_undecided(line):
            return draft.hold_from(line.previous_end)
        if not _continues(line.text) or _is_continued_below(cursor, line):
            return draft.end_at(line.previous_end)
        indent, opener_indent = line.indent, None
    return draft


def _indent_of_empty_block(cursor: Cursor, head: Line) -> int | None:
    """If the first line begins a block that has nothing else yet, the indent of its opener."""
    is_new_line = head.start > 0 or not cursor.before.strip()
    if not is_new_line or head.indent <= (cursor.next_indent or 0):
        return None
    above = cursor.before.rstrip() or cursor.line_above
    if indent_of(above) < head.indent:
        return indent_of(above)
    # No line has the indent -1, so nothing continues the function that a docstring heads.
    return -1 if above.endswith(_DOCSTRING_ENDS) else None


def _is_complete(cursor: Cursor, head: Line) -> bool:
    """Whether the line alone shows that it needs no body, which saves looking at the next."""
    has_body_below = (cursor.next_indent or 0) > head.indent
    return has_body_below or head.text.endswith(";")


def _is_in_new_string(cursor: Cursor, state: State) -> bool:
    return state.in_own_quote and (state.start > 0 or cursor.nesting.is_quote_recent)


def _is_continued_below(cursor: Cursor, line: Line) -> bool:
    """Whether the suffix already has this statement's `else` or `end`."""
    below = cursor.lines_below
    return bool(below) and indent_of(below[0]) == line.indent and _continues(below[0])


def _continues(line: str) -> bool:
    word = _first_word(line)
    return word in _CONTINUING_WORDS or word in tuple("{})]")


def _is_undecided(line: Line) -> bool:
    begun = line.text.lstrip()
    return not line.is_whole and any(word.startswith(begun) for word in _CONTINUING_WORDS)


def _first_word(line: str) -> str:
    found = _FIRST_WORD.match(line)
    return found[1] if found else ""


# Shorter lines, such as a brace or `break`, recur by right.
DISTINCTIVE_LENGTH = 10
LONGEST_LOOP_IN_LINES = 8
# Longer than a ruler comment or a row of zeros is likely to be.
LOOP_LENGTH = 100
_LOOPS_IN_A_LINE = [
    re.compile(rf"(.{{{period}}})\1{{{LOOP_LENGTH // period}}}") for period in range(1, 26)
]


def end_before_line_below(cursor: Cursor, draft: Draft) -> Draft:
    next_line, further = cursor.lines_below[:1], cursor.lines_below[1:]
    below = [*next_line, *(line for line in further if len(line.strip()) >= DISTINCTIVE_LENGTH)]
    for line in lines_with_text(cursor.before, draft):
        is_begun_by_user = line.start <= 0 and cursor.before.strip()
        if not is_begun_by_user and (cut := _cut_if_among(below, line, draft)):
            return cut
    return draft


def end_loop(cursor: Cursor, draft: Draft) -> Draft:
    """Twice may be meant; a third time is a loop."""
    seen: list[str] = []
    for line in lines_with_text(cursor.before, draft):
        periods = range(1, min(LONGEST_LOOP_IN_LINES, len(seen) // 2) + 1)
        third_starts = [seen[-n] for n in periods if seen[-n:] == seen[-2 * n : -n]]
        if cut := _cut_if_among(third_starts, line, draft):
            return cut
        start = max(0, line.start + line.indent)
        if line.end - start > LOOP_LENGTH:
            found = [loop.search(draft.text, start, line.end) for loop in _LOOPS_IN_A_LINE]
            if ends := [match.end() for match in found if match]:
                return draft.end_at(min(ends))
        seen.append(line.text.rstrip())
    return draft


def _cut_if_among(unwanted: list[str], line: Line, draft: Draft) -> Draft | None:
    text = line.text.rstrip()
    if line.is_whole:
        return draft.end_at(line.previous_end) if text in unwanted else None
    could_match = any(other.startswith(text) for other in unwanted)
    return draft.hold_from(line.previous_end) if could_match else None


# Given more of the same text, a rule never takes back what it has let through.
Rule = Callable[[Cursor, Draft], Draft]

RULES: Sequence[Rule] = (
    end_before_doubled_closer,
    end_before_rest_of_line,
    end_with_scope,
    end_before_line_below,
    end_loop,
)


def trim(cursor: Cursor, draft: Draft, rules: Sequence[Rule] = RULES) -> Draft:
    """What may be shown of the model's text so far, and whether the suggestion is over."""
    for rule in rules:
        draft = rule(cursor, draft)
    # White space waits for text to follow it, which may be the text after the cursor.
    if draft.is_over and cursor.after:
        return draft
    return Draft(draft.text.rstrip(), draft.is_over)

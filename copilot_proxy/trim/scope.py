"""Finds the end of the statement or the block that a suggestion writes.

Indentation proposes an ending. If the file would not parse with it, a later one that mends that is
taken instead: the end of a string, a here-document, a fence or an element that is not indented.
"""

from copilot_proxy.languages.lexer import LONG_QUOTES
from copilot_proxy.trim.cursor import Draft, InsertionPoint, Line, is_paired_in
from copilot_proxy.trim.parsing import count_errors, count_errors_elsewhere, is_left_open
from copilot_proxy.trim.statements import (
    UNFINISHED_LINE_ENDS,
    continues,
    leads_in,
    may_yet_continue,
)
from copilot_proxy.trim.unindented import has_open_region, is_closed_if, is_directive, runs_on

MOST_LINES_TO_MEND = 20
_DOCSTRING_ENDS = ('"""', "'''")


def end_with_scope(cursor: InsertionPoint, draft: Draft, lines: list[Line]) -> Draft:
    head = lines[0]
    if cursor.after.lstrip().startswith(tuple(LONG_QUOTES.values())):
        return draft
    if cursor.is_before_closer:
        indent = cursor.indent_of(cursor.before)
        if head.start <= 0:
            return _follow_body(cursor, draft, lines, indent)
        # A body may be indented less than its header's last line, or not at all.
        return _follow_body(cursor, draft, lines, min(indent, head.indent - 1))
    if head.start > 0 and head.indent < cursor.indent_of(cursor.before):
        # The model has left the cursor's block before saying anything.
        if _is_undecided(head):
            return draft.hold_from(0)
        if not continues(head.text) or _is_continued_below(cursor, draft, head):
            return draft.end_at(0)

    opener_indent = _indent_of_empty_block(cursor, head)
    if opener_indent is None and head.end < len(draft.text) and _is_complete(cursor, head):
        return draft.end_at(head.end)
    return _follow_body(cursor, draft, lines, head.indent, opener_indent)


def _follow_body(
    cursor: InsertionPoint,
    draft: Draft,
    lines: list[Line],
    indent: int,
    opener_indent: int | None = None,
) -> Draft:
    """End the draft after the first line's statement, which is at `indent`.

    With an `opener_indent`, the draft fills an empty block, and ends after all of its statements.
    """
    mended_at, leads = 0, leads_in(lines[0].text)
    is_body = cursor.is_before_closer or opener_indent is not None
    for number, line in enumerate(lines[1:], 1):
        so_far = draft.text[: line.previous_end]
        if not is_body and is_closed_if(cursor, so_far):
            return draft.end_at(line.previous_end)
        if line.end <= mended_at or line.indent > indent or so_far.endswith(UNFINISHED_LINE_ENDS):
            continue
        if has_open_region(cursor, so_far) or (is_body and is_directive(cursor, line)):
            continue
        if line.indent == indent and (leads or opener_indent is not None):
            leads = leads_in(line.text)
            continue
        is_part = runs_on(cursor, so_far, line)
        if is_part is None:
            return draft.hold_line(line)
        if is_part:
            continue
        if line.indent == (indent if opener_indent is None else opener_indent):
            if _is_undecided(line):
                return draft.hold_line(line)
            if _goes_on(so_far, line) and not _is_continued_below(cursor, draft, line):
                indent, opener_indent = line.indent, None
                continue
        mend = _mend(cursor, draft, lines[number:])
        if mend is None:
            return draft.hold_line(line)
        if mend == line.previous_end:
            return draft.end_at(mend)
        mended_at = mend
    return draft


def _mend(cursor: InsertionPoint, draft: Draft, lines: list[Line]) -> int | None:
    """Return the first end, before or among these lines, that leaves nothing open.

    Return None if more text is needed to tell.
    """
    end = lines[0].previous_end
    if not is_left_open(cursor, draft.text[:end]):
        return end
    for line in lines[:MOST_LINES_TO_MEND]:
        if not line.is_whole:
            return None
        text = draft.text[: line.end]
        if line.text.rstrip() == cursor.line_below:
            # The model has reached what is there, unless it needs a closer that looks the same.
            return (
                line.end
                if count_errors(cursor, text) <= count_errors_elsewhere(cursor) == 0
                else end
            )
        if not is_left_open(cursor, text):
            return line.end
    return end if draft.is_over or len(lines) >= MOST_LINES_TO_MEND else None


def _goes_on(before: str, line: Line) -> bool:
    """Whether the line continues the statement. After `},` or `;`, a brace or `do` does not."""
    begins_block = line.text.lstrip().startswith(("{", "do ", "do{"))
    return continues(line.text) and not (begins_block and before.endswith((",", ";", "}")))


def _indent_of_empty_block(cursor: InsertionPoint, head: Line) -> int | None:
    """Return the indent of a block's opener, if the first line begins that block's empty body."""
    is_new_line = head.start > 0 or not cursor.before.strip()
    if not is_new_line or head.indent <= (cursor.next_indent or 0):
        return None
    above = cursor.before.rstrip() or cursor.line_above
    if cursor.indent_of(above) < head.indent:
        return cursor.indent_of(above)
    # No line has the indent -1, so nothing continues the function that a docstring heads.
    return -1 if above.endswith(_DOCSTRING_ENDS) else None


def _is_complete(cursor: InsertionPoint, head: Line) -> bool:
    """Whether the line alone shows that it needs no body, which saves looking at the next."""
    if has_open_region(cursor, head.text[max(0, -head.start) :]):
        return False
    has_body_below = (cursor.next_indent or 0) > head.indent
    return has_body_below or head.text.endswith(";")


def _is_continued_below(cursor: InsertionPoint, draft: Draft, line: Line) -> bool:
    """Whether the suffix already has this statement's `else` or `end`."""
    if cursor.indent_of(cursor.line_below) != line.indent or not continues(cursor.line_below):
        return False
    return not is_paired_in(draft.text, line.text_start)


def _is_undecided(line: Line) -> bool:
    return not line.is_whole and may_yet_continue(line.text)

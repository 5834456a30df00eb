"""Where the statement or the block that a suggestion writes is over.

Indentation proposes an ending. If the file would not parse with it, a later one that mends that
is taken instead: the end of a string, a here-document, a fence or an element that is not indented.
"""

from copilot_proxy.languages.lexer import LONG_QUOTES
from copilot_proxy.trim.cursor import Cursor, Draft, Line, indent_of, is_paired_in
from copilot_proxy.trim.judge import is_left_open, misfit, misfit_without_line
from copilot_proxy.trim.statements import continues, leads_in, may_yet_continue

MOST_LINES_TO_MEND = 20
_DOCSTRING_ENDS = ('"""', "'''")


def end_with_scope(cursor: Cursor, draft: Draft, lines: list[Line]) -> Draft:
    head = lines[0]
    if cursor.after.lstrip().startswith(tuple(LONG_QUOTES.values())):
        return draft
    if cursor.is_before_closer:
        # All that is indented as the first new line is, or deeper, is inside the brackets.
        body = lines if head.start > 0 else lines[1:]
        indent = min(
            [indent_of(cursor.before), *(line.indent - 1 for line in body[:1] if head.start > 0)]
        )
        return _follow_body(cursor, draft, body, indent, None, leads=False)
    if head.start > 0 and head.indent < indent_of(cursor.before):
        # The model has left the cursor's block before saying anything.
        if _is_undecided(head):
            return draft.hold_from(0)
        if not continues(head.text) or _is_continued_below(cursor, draft, head):
            return draft.end_at(0)

    opener_indent = _indent_of_empty_block(cursor, head)
    if opener_indent is None and head.end < len(draft.text) and _is_complete(cursor, head):
        return draft.end_at(head.end)
    return _follow_body(
        cursor, draft, lines[1:], head.indent, opener_indent, leads=leads_in(head.text)
    )


def _follow_body(
    cursor: Cursor,
    draft: Draft,
    lines: list[Line],
    indent: int,
    opener_indent: int | None,
    *,
    leads: bool,
) -> Draft:
    mended_at = 0
    for number, line in enumerate(lines):
        if (
            line.end <= mended_at
            or line.indent > indent
            or draft.text.endswith("\\", 0, line.previous_end)
        ):
            continue
        if line.indent == indent and (leads or opener_indent is not None):
            leads = leads_in(line.text)
            continue
        if line.indent == (indent if opener_indent is None else opener_indent):
            if _is_undecided(line):
                return draft.hold_from(line.previous_end)
            if _goes_on(draft.text[: line.previous_end], line) and not _is_continued_below(
                cursor, draft, line
            ):
                indent, opener_indent = line.indent, None
                continue
        mend = _mend(cursor, draft, lines[number:], indent)
        if mend is None:
            return draft.hold_from(line.previous_end)
        if mend == line.previous_end:
            return draft.end_at(mend)
        mended_at = mend
    return draft


def _mend(cursor: Cursor, draft: Draft, lines: list[Line], indent: int) -> int | None:
    """The end before these lines, or that of the first to fit better. None if it is too early."""
    end = lines[0].previous_end
    if not is_left_open(cursor, draft.text[:end]):
        return end
    flaws, elsewhere = misfit(cursor, draft.text[:end]), misfit_without_line(cursor)
    for line in lines[:MOST_LINES_TO_MEND]:
        if not line.is_whole:
            return None
        is_line_below = line.text.rstrip() in cursor.lines_below[:1]
        if is_line_below and flaws <= elsewhere:
            return end
        if misfit(cursor, draft.text[: line.end]) <= min(flaws - 1, elsewhere):
            return line.end
        if is_line_below:
            return end
    return end if draft.is_over or len(lines) >= MOST_LINES_TO_MEND else None


def _goes_on(before: str, line: Line) -> bool:
    """After `},` or `;`, a brace begins the next entry and a `do` the next statement."""
    begins_block = line.text.lstrip().startswith(("{", "do ", "do{"))
    return continues(line.text) and not (begins_block and before.endswith((",", ";", "}")))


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


def _is_continued_below(cursor: Cursor, draft: Draft, line: Line) -> bool:
    """Whether the suffix already has this statement's `else` or `end`."""
    below = cursor.lines_below
    if not (below and indent_of(below[0]) == line.indent and continues(below[0])):
        return False
    return not is_paired_in(draft.text, max(0, line.start + line.indent))


def _is_undecided(line: Line) -> bool:
    return not line.is_whole and may_yet_continue(line.text)

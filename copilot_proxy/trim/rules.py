"""The rules that trim a suggestion. `RULES`, at the end, has their order."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice

from copilot_proxy.languages.lexer import nesting_after
from copilot_proxy.trim import scope
from copilot_proxy.trim.cursor import REACH, InsertionPoint, Line, is_paired_in, lines_with_text
from copilot_proxy.trim.cursor import Draft as Draft
from copilot_proxy.trim.overlap import (
    StrayClosers,
    earliest_overlap,
    find_early_overlap,
    find_overlap,
)
from copilot_proxy.trim.parsing import count_errors
from copilot_proxy.trim.statements import leads_in

_CLOSERS = re.compile(r"""[)\]}`]|"{3}|'{3}|\*/""")
_BEGUN_CLOSER = re.compile(r"""(?:"{1,2}|'{1,2}|\*)\Z""")
_ONE_SPACE = re.compile(r" [^\s*]")  # a block comment's stars are set in by one
_AFTER_PARAMETERS = re.compile(r"\)(?=:| ?\{| ->| -\Z)")
_EMPTY_BODIES = {":": " pass", "{": "}"}
MOST_CALLS_PARSED = 2


def end_before_rest_of_line(cursor: InsertionPoint, draft: Draft) -> Draft:
    """End the draft where it repeats or closes what is already after the cursor."""
    start = 0
    for line in draft.text.split("\n"):
        end = start + len(line)
        text = draft.text[:end]
        strays = _stray_closers(cursor, text, start)
        is_in_doubt = bool(cursor.after or strays)
        overlap = find_early_overlap(cursor, text, start, strays) if is_in_doubt else None
        if not overlap and end == len(draft.text) and not draft.is_over:
            doubt = earliest_overlap(cursor, text, start, strays) if is_in_doubt else end
            return draft.hold_from(min(doubt, _end_of_settled(cursor, text)))
        if is_in_doubt and (overlap := overlap or find_overlap(cursor, text, start, strays)):
            if not overlap.replaced_at:
                return draft.end_at(overlap.end)
            draft = draft._replace(replaced_at=overlap.replaced_at)
            if start:
                return draft.end_at(len(text.rstrip()))
            cursor = _past_line(cursor)
        elif cursor.is_mid_line:  # it collides with the rest of the line
            return draft.end_at(end if draft.is_piece else 0)
        start = end + 1
    return draft


def _stray_closers(cursor: InsertionPoint, text: str, start: int) -> StrayClosers:
    """Find the closers that the file may already have. Only these make a line worth parsing."""
    next_line, strays = cursor.line_below, []
    for found in _CLOSERS.finditer(text, start):
        closer, line = found[0], ("" if start else cursor.before) + text[start : found.start()]
        is_placed_by_indent = closer == "}" and not (line.strip() or cursor.after)
        if is_placed_by_indent and cursor.ends_blocks and not next_line.startswith(line + closer):
            continue
        if closer in ")]}":
            # A bracket that was opened on the cursor's line is closed there or just below.
            is_near = closer in cursor.after or next_line.lstrip().startswith(closer)
            typed = "" if is_near else cursor.before
            if is_paired_in(typed + text, len(typed) + found.start()):
                continue
        elif closer == "`" and ("``" in line + text[found.start() : found.end() + 1]):
            continue  # a fence
        elif closer == "*/" and closer not in (cursor.after + cursor.below).partition("/*")[0]:
            continue  # only a later comment's follows
        if closer in cursor.after or closer in cursor.below:
            strays.append(found)
    return strays


def _end_of_settled(cursor: InsertionPoint, text: str) -> int:
    """Return the text's end, or the start of what may become a closer of several characters."""
    begun = _BEGUN_CLOSER.search(text, max(0, len(text) - 2))
    if not begun:
        return len(text)
    closer = "*/" if begun[0] == "*" else begun[0][0] * 3
    return begun.start() if closer in cursor.after or closer in cursor.below else len(text)


def _past_line(cursor: InsertionPoint) -> InsertionPoint:
    return replace(cursor, after="")


def end_with_scope(cursor: InsertionPoint, draft: Draft) -> Draft:
    """End the draft with the statement or the block that it began."""
    if not cursor.ends_blocks or "\n" not in draft.text:
        return draft
    if draft.replaced_at and "\n" not in draft.text[: draft.replaced_at[0]]:
        cursor = _past_line(cursor)
    lines = list(lines_with_text(cursor, draft))
    return scope.end_with_scope(cursor, draft, lines) if lines else draft


def end_before_line_below(cursor: InsertionPoint, draft: Draft) -> Draft:
    """End the draft where it repeats the statement that follows the cursor."""
    if not cursor.lines_below or cursor.after:
        return draft
    lines = list(lines_with_text(cursor, draft))
    for number, line in enumerate(lines):
        is_begun_by_user = line.start <= 0 and cursor.before.strip()
        if is_begun_by_user or not _could_be(cursor.line_below, line):
            continue
        below, written = _lines_to_compare(cursor), lines[number:]
        if not all(map(_could_be, below, written)):
            continue
        is_all_read = len(written) >= len(below) and written[len(below) - 1].is_whole
        if not (is_all_read or draft.is_over):
            return draft.hold_line(line)
        # A closer that the suggestion needs may well look like the next one.
        without, including = draft.text[: line.previous_end], draft.text[: line.end]
        if not number or count_errors(cursor, without) <= count_errors(cursor, including):
            return draft.end_at(line.previous_end)
    return draft


# Shorter lines, such as `<li>` or `try:`, often recur without being copies.
DISTINCTIVE_LENGTH = 10


def _lines_to_compare(cursor: InsertionPoint) -> tuple[str, ...]:
    """Return the lines that a copy must match: one if it is distinctive, and else several."""
    first = cursor.line_below.strip()
    is_common = len(first) < DISTINCTIVE_LENGTH or (cursor.above + cursor.below).count(first) > 1
    is_one_enough = not (cursor.ends_blocks and (is_common or leads_in(first)))
    return cursor.lines_below[:1] if is_one_enough else cursor.lines_below


def _could_be(wanted: str, line: Line) -> bool:
    text = line.text.rstrip()
    return text == wanted if line.is_whole else wanted.startswith(text)


LONGEST_LOOP_IN_LINES = 8
# Longer than a ruler comment or a row of zeros is likely to be.
LOOP_LENGTH = 100
_REPEATING = [re.compile(rf"(.{{{n}}})\1{{{max(2, LOOP_LENGTH // n)}}}") for n in range(1, 81)]
# A loop that counts is still a loop, but takes more turns to tell from a list.
_COUNTING = [re.compile(rf"(.{{{n}}})\1{{{max(7, LOOP_LENGTH // n)}}}") for n in range(1, 26)]
_DIGITS_ALIKE = str.maketrans("123456789", "0" * 9)


def end_loop(cursor: InsertionPoint, draft: Draft) -> Draft:
    """End the draft where it repeats itself a third time. Twice may be meant."""
    seen: list[str] = []
    for line in lines_with_text(cursor, draft):
        periods = range(1, min(LONGEST_LOOP_IN_LINES, len(seen) // 2) + 1)
        third_starts = [seen[-n] for n in periods if seen[-n:] == seen[-2 * n : -n]]
        if any(_could_be(text, line) for text in third_starts):
            return draft.end_at(line.previous_end) if line.is_whole else draft.hold_line(line)
        start = line.text_start
        if line.end - start > LOOP_LENGTH and (end := _end_of_loop(draft.text[start : line.end])):
            return draft.end_at(start + end)
        seen.append(line.text.rstrip())
    return draft


def _end_of_loop(line: str) -> int | None:
    masked, step = line.translate(_DIGITS_ALIKE), LOOP_LENGTH // 4
    starts = range(step, len(line) - step + 1, step)
    if all(masked.find(masked[start : start + step]) == start for start in starts):
        return None  # nothing recurs, which is far quicker to see
    found = [
        *(loop.search(line) for loop in _REPEATING),
        *(loop.search(masked) for loop in _COUNTING),
    ]
    return min((loop.end() for loop in found if loop), default=None)


def end_at_stray_space(cursor: InsertionPoint, draft: Draft) -> Draft:
    """Drop a draft that adds one space to a finished indent, unless lines are aligned so."""
    indent = cursor.before
    is_finished = indent.isspace() and cursor.indent_of(indent) % 2 == 0
    if not (is_finished and _ONE_SPACE.match(draft.text)):
        return draft
    nearby = f"\n{cursor.above[-REACH:]}\n{cursor.below[:REACH]}"
    is_aligned = re.search(rf"\n{indent} [^\s*]", nearby) or any(
        mark.text != "{" for mark in nesting_after(cursor.line_above, cursor.syntax).opened
    )
    return draft if is_aligned else draft.end_at(0)


def end_call_before_body(cursor: InsertionPoint, draft: Draft) -> Draft:
    """End a call where the model goes on to copy the function's definition."""
    line, is_whole = draft.text.partition("\n")[0], "\n" in draft.text or draft.is_over
    if cursor.after or not cursor.syntax.grammar:
        return draft
    for bracket in islice(_AFTER_PARAMETERS.finditer(cursor.before[-1:] + line), MOST_CALLS_PARSED):
        call = line[: bracket.end() - len(cursor.before[-1:])]
        if count_errors(cursor, call) and count_errors(cursor, f"{call};"):
            continue
        if not is_whole:
            return draft.hold_from(len(call))
        body = _EMPTY_BODIES.get(line.rstrip()[-1:])
        if body and count_errors(cursor, line + body):
            return draft.end_at(len(call))
    return draft


# Given more of the same text, a rule never takes back what it has let through.
Rule = Callable[[InsertionPoint, Draft], Draft]

RULES: Sequence[Rule] = (
    end_at_stray_space,
    end_loop,
    end_before_rest_of_line,
    end_call_before_body,
    end_with_scope,
    end_before_line_below,
)


def trim(cursor: InsertionPoint, draft: Draft, rules: Sequence[Rule] = RULES) -> Draft:
    """Return what may be shown of the model's text so far, and whether the suggestion is over."""
    for rule in rules:
        draft = rule(cursor, draft)
    # White space waits for text to follow it, which may be the text after the cursor.
    if draft.is_over and cursor.after and not draft.num_replaced:
        return draft
    return draft._replace(text=draft.text.rstrip())

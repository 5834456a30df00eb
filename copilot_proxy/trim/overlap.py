"""Finds where a line of the model's overlaps the text that is already after the cursor.

Each function takes the model's text up to the end of a line, and where that line starts.
"""

import re
from typing import NamedTuple

from copilot_proxy.languages.lexer import nesting_after
from copilot_proxy.trim.cursor import OPENER_OF, InsertionPoint, is_paired_in, margin_of
from copilot_proxy.trim.parsing import belongs_to_text, closes_nothing, count_errors, fits_better

MOST_ENDINGS_PARSED = 4  # for one line

_NOT_PLAIN = re.compile(r"""["'`/#\\]""")  # after these, a bracket may be in a string or comment
_TWO_LETTERS = re.compile(r"\w\w")

StrayClosers = list[
    re.Match[str]
]  # closers in the line that the text after the cursor may have too


class Overlap(NamedTuple):
    end: int  # of what is safe to insert
    # If the line may replace the text after the cursor: where it has each character of that text.
    replaced_at: tuple[int, ...] = ()


def earliest_overlap(cursor: InsertionPoint, text: str, start: int, strays: StrayClosers) -> int:
    """Return the first position at which the line might yet turn out to overlap."""
    if cursor.is_mid_line or _is_inside_triple_quote(cursor):
        return start
    return min([*_repeats(cursor, text, start), *(stray.start() for stray in strays), len(text)])


def find_early_overlap(
    cursor: InsertionPoint, text: str, start: int, strays: StrayClosers
) -> Overlap | None:
    """Find an overlap that is certain before the line is finished, as most are."""
    end = earliest_overlap(cursor, text, start, strays)
    if end == len(text) or cursor.is_mid_line or (cursor.may_replace and cursor.after):
        return None
    closer = text[end]
    if closer == cursor.after.lstrip()[:1]:
        is_plain = not is_paired_in(text[: end + 1], end) and not count_errors(cursor, text[:end])
        return Overlap(_without_shared_space(cursor, text, end)) if is_plain else None
    is_plain = closer in OPENER_OF and not count_errors(cursor, text[:end])
    is_doubled = is_plain and count_errors(cursor, text[: end + 1])
    return _before_stray(cursor, text, start, end) if is_doubled else None


def find_overlap(
    cursor: InsertionPoint, text: str, start: int, strays: StrayClosers
) -> Overlap | None:
    """Find the overlap in a finished line."""
    if _is_inside_triple_quote(cursor):
        return Overlap(0)
    if cursor.is_mid_line:
        end = _end_before_code(cursor, text, strays)
        return None if end is None else Overlap(_without_shared_space(cursor, text, end))
    if (end := _end_before_closers(cursor, text, start)) is not None:
        return Overlap(
            _without_shared_space(cursor, text, end), _replaced_positions(cursor, text, end)
        )
    doubled = (stray for stray in strays[:MOST_ENDINGS_PARSED] if _is_doubled(cursor, stray))
    return next((_before_stray(cursor, text, start, stray.start()) for stray in doubled), None)


def _before_stray(cursor: InsertionPoint, text: str, start: int, end: int) -> Overlap:
    """End before a stray closer, or before the whole line if it copies the line below."""
    is_copy = start and not cursor.after and cursor.line_below.startswith(text[start : end + 1])
    return Overlap(start if is_copy else end)


def _is_doubled(cursor: InsertionPoint, closer: re.Match[str]) -> bool:
    text = closer.string
    inside, past = text[: closer.start()], text[: closer.end()]
    if belongs_to_text(cursor, text, closer.start()):
        return False
    if len(closer[0]) > 1 and closer[0] == cursor.line_below.strip():
        return True
    if closes_nothing(cursor, text, closer.start()) and count_errors(cursor, inside):
        return False
    return fits_better(cursor, inside, than=past)


def _repeats(cursor: InsertionPoint, text: str, start: int) -> list[int]:
    """Return the positions at which the model may be repeating the rest of the cursor's line."""
    first = cursor.after.lstrip()[:1]
    found = _positions(first, text, start)
    if first in (")", "]", "}"):
        return [at for at in found if _NOT_PLAIN.search(text, 0, at) or not is_paired_in(text, at)]
    return found


def _positions(character: str, text: str, start: int) -> list[int]:
    return [position for position in range(start, len(text)) if text[position] == character]


def _end_before_closers(cursor: InsertionPoint, text: str, start: int) -> int | None:
    rest = cursor.after.lstrip()
    repeats = _repeats(cursor, text, start)
    ends = [end for end in repeats if not belongs_to_text(cursor, text, end)]
    if not ends and rest[:1] not in OPENER_OF:
        # In `▮;` the statement is the text's own, but its semicolon is there already.
        ends = [end for end in repeats if text[end:].rstrip() == rest]
        ends = [end for end in ends if not nesting_after(text[:end], cursor.syntax).opened]
    if not ends:
        return None
    ends.sort(key=lambda end: (-_num_in_order(rest, text[end:]), -_agreement(rest, text[end:])))
    # In `f(g(a▮)`, the model's closer may be the one that the editor has left out.
    is_one_open = nesting_after(cursor.before + cursor.after, cursor.syntax).opened
    ends = ends[:MOST_ENDINGS_PARSED] + [max(ends) + 1] * bool(is_one_open)
    return next((end for end in ends if not count_errors(cursor, text[:end])), ends[0])


def _end_before_code(cursor: InsertionPoint, text: str, strays: StrayClosers) -> int | None:
    """Return the end at which the text best fits in front of the code on the cursor's line.

    The model may have written the rest of the line again, a different rest, or none.
    """
    rest = cursor.after.lstrip()
    repeats = _repeats(cursor, text, 0)
    same = [end for end in repeats if _is_same(rest, text[end:])]
    same.sort(key=lambda end: text[end:].rstrip() != rest)
    others = []
    # Inside a word, or in front of a whole line, nothing else can fit.
    if not _TWO_LETTERS.match(cursor.before[-1:] + cursor.after) and cursor.before.strip():
        alike = [
            end
            for end in repeats
            if not rest[0].isalnum() and not belongs_to_text(cursor, text, end)
        ]
        alike.sort(key=lambda end: -_agreement(rest, text[end:]))
        others = [*alike[:2], *(stray.start() for stray in strays[:2]), len(text.rstrip())]
        others = [end for end in others if not _joins_words(text[:end], cursor.after)]
    # A different line must leave the file no worse than it is.
    ends = same[:2] + [
        end for end in others if count_errors(cursor, text[:end]) <= count_errors(cursor, "")
    ]
    return min(ends, key=lambda end: count_errors(cursor, text[:end]), default=None)


def _replaced_positions(cursor: InsertionPoint, text: str, end: int) -> tuple[int, ...]:
    adds_nothing = text[end:].strip() == cursor.after.strip()
    if adds_nothing or not (cursor.may_replace and cursor.has_only_closers_after):
        return ()
    replaced_at: list[int] = []
    for index, character in enumerate(cursor.after):
        if not character.isspace():
            found = _positions(character, text, replaced_at[-1] + 1 if replaced_at else end)
            if character not in ";,:{":
                found = [
                    position for position in found if not belongs_to_text(cursor, text, position)
                ]
            if not found:
                return ()
            replaced_at += [found[0]] * (index + 1 - len(replaced_at))
    return tuple(replaced_at)


def _is_same(rest: str, tail: str) -> bool:
    """Whether one text begins with the other, in whole words."""
    shorter, longer = sorted((rest, tail.rstrip()), key=len)
    return longer.startswith(shorter) and not _TWO_LETTERS.match(longer, len(shorter) - 1)


def _agreement(rest: str, tail: str) -> int:
    return next((n for n, mark in enumerate(rest) if not tail.startswith(mark, n)), len(rest))


def _num_in_order(rest: str, tail: str) -> int:
    """Count the first characters of `rest` that `tail` has in order, with any gaps."""
    unread = iter(tail)
    return next((count for count, mark in enumerate(rest) if mark not in unread), len(rest))


def _without_shared_space(cursor: InsertionPoint, text: str, end: int) -> int:
    return max(len(text[:end].rstrip(" \t")), end - len(margin_of(cursor.after)))


def _joins_words(text: str, after: str) -> bool:
    return text[-1:].isalnum() and bool(re.match(r"\w", after))


def _is_inside_triple_quote(cursor: InsertionPoint) -> bool:
    quote = cursor.after[:1]
    if quote not in ('"', "'"):
        return False
    num_before = len(cursor.before) - len(cursor.before.rstrip(quote))
    return num_before > 0 and num_before + len(cursor.after) - len(cursor.after.lstrip(quote)) == 3

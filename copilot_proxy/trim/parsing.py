"""Checks how well a file parses with a suggestion in it. A lexer stands in for a grammar."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar

from copilot_proxy.languages.lexer import nesting_after
from copilot_proxy.languages.parser_process import ParserDied, ParserProcess
from copilot_proxy.languages.syntax import Syntax
from copilot_proxy.languages.trees import FLAWS, Start, count_tree_errors, find_start
from copilot_proxy.trim.cursor import InsertionPoint, is_paired_in
from copilot_proxy.trim.outline import outline

LONGEST_PARSE_SECONDS = 0.025  # of processor time; a usual one takes a fiftieth of that
PARSER = ParserProcess(max_cpu_seconds=0.25)

_T = TypeVar("_T")
# The places where the parser died. Each further token of that suggestion would kill it again.
_fatal_places: deque[int] = deque(maxlen=64)


def count_errors(cursor: InsertionPoint, text: str) -> int:
    """Count the file's syntax errors with the text inserted at the cursor."""
    above, below = outline(cursor)
    return _errors_in(cursor, f"{above}{cursor.before}{text}{cursor.after}\n{below}")


def fits_better(cursor: InsertionPoint, text: str, *, than: str) -> bool:
    ours = count_errors(cursor, text)
    if ours >= count_errors(cursor, than):
        return False
    # How many errors a parser finds in a file that is broken either way is partly chance.
    by_lexer = replace(cursor, syntax=replace(cursor.syntax, grammar=None))
    return not ours or count_errors(by_lexer, text) < count_errors(by_lexer, than)


def closes_nothing(cursor: InsertionPoint, text: str, position: int) -> bool:
    """Whether the bracket at this position has no opener, as after a pattern of a shell `case`."""
    before = outline(cursor)[0] + cursor.before + text[:position]
    with_it, without = (nesting_after(t, cursor.syntax) for t in (before + text[position], before))
    return with_it.num_stray > without.num_stray


def is_left_open(cursor: InsertionPoint, text: str) -> bool:
    """Whether the file does not parse with the text, and more of the text might mend that."""
    flaws = count_errors(cursor, text)
    if not flaws:
        return False
    elsewhere = count_errors_elsewhere(cursor)
    if not elsewhere or cursor.syntax.grammar in FLAWS:
        return flaws > elsewhere
    return bool(nesting_after(f"{cursor.before}{text}\n", cursor.syntax).opened)


def count_errors_elsewhere(cursor: InsertionPoint) -> int:
    """Count the syntax errors that the file has without the cursor's line."""
    return _errors_in(cursor, "".join(outline(cursor)))


def belongs_to_text(cursor: InsertionPoint, text: str, position: int) -> bool:
    """Whether a character belongs to a construct that the text itself began.

    The text is read as the model meant it, in place of the rest of the cursor's line.
    """
    above, below = outline(cursor)
    prefix = above + cursor.before
    start = _ask_parser(cursor, find_start, f"{prefix}{text}\n{below}", len(prefix) + position)
    if start is None:
        start = _start_by_lexer(cursor.syntax, prefix + text[:position], text[position])
    is_in_joined_string = start.is_prose and _ends_bracket_of_string(cursor, text[position])
    if start.position >= len(prefix) and not is_in_joined_string:
        return True
    return start.is_prose and is_paired_in(text, position)


def _ends_bracket_of_string(cursor: InsertionPoint, character: str) -> bool:
    """Whether the character is the closer that follows the cursor inside a string.

    In `"f(▮)"` the model may write `" + a + ")`, whose bracket lies in a string of its own.
    """
    is_editors = character in ")]}" and cursor.after.startswith(character)
    return is_editors and (cursor.is_in_quote or closes_nothing(cursor, cursor.after, 0))


def _errors_in(cursor: InsertionPoint, text: str) -> int:
    count = _ask_parser(cursor, count_tree_errors, text)
    return _errors_by_lexer(cursor.syntax, text) if count is None else count


def _ask_parser(
    cursor: InsertionPoint, question: Callable[..., _T | None], text: str, *more: int
) -> _T | None:
    """Return the answer, or None if there is no grammar, or the parser is too slow or dies."""
    grammar = cursor.syntax.grammar
    place = hash((grammar, cursor.above, cursor.before, cursor.after, cursor.below))
    if not grammar or place in _fatal_places:
        return None
    try:
        answer: _T | None = _call_parser(question, grammar, text, LONGEST_PARSE_SECONDS, *more)
    except ParserDied:
        _fatal_places.append(place)
        return None
    return answer


_call_parser: Callable[..., Any] = lru_cache(256)(PARSER.call)


@lru_cache(256)
def _errors_by_lexer(syntax: Syntax, text: str) -> int:
    opened, num_stray = nesting_after(text, syntax)
    return len(opened) + num_stray


def _start_by_lexer(syntax: Syntax, before: str, character: str) -> Start:
    opened = nesting_after(before, syntax).opened
    is_in_quote = bool(opened) and opened[-1].kind == "quote"
    if not is_in_quote and any(quote[0] == character for quote in syntax.quotes):
        return Start(len(before), is_prose=False)
    return Start(opened[-1].start if opened else 0, is_prose=is_in_quote or character == ">")

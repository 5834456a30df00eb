"""Checks how well a file parses with a suggestion in it. A lexer stands in for a grammar."""

import math
import re
import time
from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple

from tree_sitter import Node, Parser, Query, QueryCursor

from copilot_proxy.languages.grammars import load_grammar
from copilot_proxy.languages.lexer import nesting_after
from copilot_proxy.languages.syntax import Syntax
from copilot_proxy.trim.cursor import OPENER_OF, InsertionPoint, is_paired_in
from copilot_proxy.trim.outline import outline

LONGEST_PARSE_SECONDS = 0.025  # of processor time; a usual one takes a fiftieth of that
MOST_OPEN_BLOCKS = 200
_BYTES_PER_READ = 256

_NOT_ASCII = re.compile(r"[^\x01-\x7f]")
# Types of node that are only a stretch of the string or the element that holds them.
_STRETCH = re.compile(r"content|fragment|text|CharData|attribute_value$")

# What a lenient grammar accepts, although it is left open.
_FLAWS = {
    "html": r"""
        ((element (start_tag (tag_name) @name)) @flaw
         (#not-match? @flaw "</[^<>]+>\\s*$")
         (#not-any-of? @name "area" "base" "br" "col" "embed" "hr" "img" "input" "link" "meta"
                             "source" "track" "wbr"))
        (erroneous_end_tag) @flaw
    """,
    "markdown": r"""
        ((fenced_code_block) @flaw (#not-match? @flaw "\\n[ \\t>]*(```+|~~~+)\\s*$"))
        ((code_fence_content) @flaw (#match? @flaw "(?m)^\\s*```"))
    """,
}


def count_errors(cursor: InsertionPoint, text: str) -> int:
    """Count the file's syntax errors with the text inserted at the cursor."""
    above, below = outline(cursor)
    return _errors_in(cursor.syntax, f"{above}{cursor.before}{text}{cursor.after}\n{below}")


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
    if not elsewhere or cursor.syntax.grammar in _FLAWS:
        return flaws > elsewhere
    return bool(nesting_after(f"{cursor.before}{text}\n", cursor.syntax).opened)


def count_errors_elsewhere(cursor: InsertionPoint) -> int:
    """Count the syntax errors that the file has without the cursor's line."""
    return _errors_in(cursor.syntax, "".join(outline(cursor)))


def belongs_to_text(cursor: InsertionPoint, text: str, position: int) -> bool:
    """Whether a character belongs to a construct that the text itself began.

    The text is read as the model meant it, in place of the rest of the cursor's line.
    """
    above, below = outline(cursor)
    prefix = above + cursor.before
    root = _parse(cursor.syntax.grammar, f"{prefix}{text}\n{below}")
    start = _start_in_tree(root, len(prefix) + position) if root else None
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


@lru_cache(16)
def _parse(grammar: str | None, text: str) -> Node | None:
    """Return the tree, or None if there is no grammar or parsing takes too long."""
    if not grammar or _may_nest_too_deep(grammar, text):
        return None
    # One byte for each character, so that the tree's offsets are the text's.
    data, parser = _NOT_ASCII.sub("x", text).encode(), Parser(load_grammar(grammar))
    deadline = time.thread_time() + LONGEST_PARSE_SECONDS

    def read(start: int, _: object) -> bytes:
        return data[start : start + _BYTES_PER_READ] if time.thread_time() < deadline else b""

    root = parser.parse(read).root_node
    is_late, deadline = time.thread_time() >= deadline, math.inf  # the tree reads its text later
    return None if is_late else root


def _may_nest_too_deep(grammar: str, text: str) -> bool:
    """Whether open blocks may overflow the scanner's kilobyte, which in YAML kills the process."""
    if grammar == "yaml":
        return len(re.findall(r"[-?:](?!\S)", text)) > MOST_OPEN_BLOCKS
    markers = rf"(?m)^[-+*>\d.) \t]{{{MOST_OPEN_BLOCKS}}}"
    return grammar == "markdown" and bool(re.search(markers, text))


@lru_cache(256)
def _errors_in(syntax: Syntax, text: str) -> int:
    root = _parse(syntax.grammar, text)
    if root is None:
        opened, num_stray = nesting_after(text, syntax)
        return len(opened) + num_stray
    count, nodes = 0, [root]
    while nodes:
        node = nodes.pop()
        faulty = [child for child in node.children if child.has_error]
        # A missing token that the grammar hides shows only in its parent.
        count += node.is_error or (node.has_error and not faulty)
        nodes += faulty
    if syntax.grammar in _FLAWS:
        count += len(QueryCursor(_flaws(syntax.grammar)).captures(root).get("flaw", ()))
    return count


@cache
def _flaws(grammar: str) -> Query:
    return Query(load_grammar(grammar), _FLAWS[grammar])


class _Start(NamedTuple):
    """Where the construct that a character belongs to begins."""

    position: int
    is_prose: bool  # as in a string or a comment, where brackets pair up by themselves


def _start_in_tree(root: Node, position: int) -> _Start | None:
    node = root.descendant_for_byte_range(position, position + 1)
    if node is None or node.is_error or (parent := node.parent) is None:
        return None
    if parent.type == "inline":  # Markdown's prose
        return _Start(parent.start_byte, is_prose=True)
    is_stretch = node.is_named and node.type != "string_end"
    if is_stretch:
        whole = parent if _STRETCH.search(node.type) else node
        return None if parent.is_error else _Start(whole.start_byte, is_prose=True)
    if parent.is_error:
        return None
    if opener := OPENER_OF.get(node.type[-1]):
        return _start_of_pair(node, opener)
    return _Start(parent.start_byte, is_prose=False)


def _start_of_pair(closer: Node, opener: str) -> _Start | None:
    depth, node = 1, closer.prev_sibling
    while node:
        if not node.child_count:
            depth += (node.type == closer.type) - (opener.encode() in (node.text or b"")[:3])
        if not depth:
            return _Start(node.start_byte, is_prose=False)
        node = node.prev_sibling
    return None


def _start_by_lexer(syntax: Syntax, before: str, character: str) -> _Start:
    opened = nesting_after(before, syntax).opened
    is_in_quote = bool(opened) and opened[-1].kind == "quote"
    if not is_in_quote and any(quote[0] == character for quote in syntax.quotes):
        return _Start(len(before), is_prose=False)
    return _Start(opened[-1].start if opened else 0, is_prose=is_in_quote or character == ">")

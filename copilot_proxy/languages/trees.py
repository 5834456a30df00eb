"""All that calls tree-sitter. A grammar may crash, so run these functions in a ParserProcess."""

import math
import re
import time
from functools import cache, lru_cache
from typing import Any, NamedTuple

from tree_sitter import Node, Parser, Query, QueryCursor

from copilot_proxy.languages.grammars import load_grammar

_BYTES_PER_READ = 256
_OPENER_OF = {")": "(", "]": "[", "}": "{", ">": "<"}
_NOT_ASCII = re.compile(r"[^\x01-\x7f]")
# Types of node that are only a stretch of the string or the element that holds them.
_STRETCH = re.compile(r"content|fragment|text|CharData|attribute_value$")

# What a lenient grammar accepts, although it is left open.
FLAWS = {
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


class Start(NamedTuple):
    """Where the construct that a character belongs to begins."""

    position: int
    is_prose: bool  # as in a string or a comment, where brackets pair up by themselves


class Row(NamedTuple):
    """A node as plain data. Its parent and children are indexes into the list of rows."""

    type: str
    field: str | None
    is_named: bool
    is_extra: bool
    byte_range: tuple[int, int]
    start: tuple[int, int]
    end: tuple[int, int]
    parent: int
    children: list[int]


def list_nodes(grammar: str, source: bytes) -> list[tuple[Any, ...]]:
    """List the nodes, each before its children, as bare tuples: a Row is slow to pickle."""
    walk = Parser(load_grammar(grammar)).parse(source).walk()
    rows: list[tuple[Any, ...]] = []
    ancestors: list[tuple[int, list[int]]] = [(0, [])]  # the index and children of each
    while node := walk.node:
        parent, siblings = ancestors[-1]
        siblings.append(index := len(rows))
        children: list[int] = []
        kind = node.type, walk.field_name, node.is_named, node.is_extra
        place = node.byte_range, tuple(node.start_point), tuple(node.end_point)
        rows.append((*kind, *place, parent, children))
        if walk.goto_first_child():
            ancestors.append((index, children))
            continue
        while not walk.goto_next_sibling():
            if not walk.goto_parent():
                return rows
            ancestors.pop()
    return rows


def count_tree_errors(grammar: str, text: str, max_seconds: float) -> int | None:
    """Count the text's syntax errors, or return None if parsing takes too long."""
    root = _parse(grammar, text, max_seconds)
    if root is None:
        return None
    count, nodes = 0, [root]
    while nodes:
        node = nodes.pop()
        faulty = [child for child in node.children if child.has_error]
        # A missing token that the grammar hides shows only in its parent.
        count += node.is_error or (node.has_error and not faulty)
        nodes += faulty
    if grammar in FLAWS:
        count += len(QueryCursor(_flaws(grammar)).captures(root).get("flaw", ()))
    return count


def find_start(grammar: str, text: str, max_seconds: float, position: int) -> Start | None:
    """Find the start of the construct that holds a position, or None if the tree cannot tell."""
    root = _parse(grammar, text, max_seconds)
    return _start_in_tree(root, position) if root else None


@lru_cache(16)
def _parse(grammar: str, text: str, max_seconds: float) -> Node | None:
    # One byte for each character, so that the tree's offsets are the text's.
    data, parser = _NOT_ASCII.sub("x", text).encode(), Parser(load_grammar(grammar))
    deadline = time.thread_time() + max_seconds

    def read(start: int, _: object) -> bytes:
        return data[start : start + _BYTES_PER_READ] if time.thread_time() < deadline else b""

    root = parser.parse(read).root_node
    is_late, deadline = time.thread_time() >= deadline, math.inf  # the tree reads its text later
    return None if is_late else root


@cache
def _flaws(grammar: str) -> Query:
    return Query(load_grammar(grammar), FLAWS[grammar])


def _start_in_tree(root: Node, position: int) -> Start | None:
    node = root.descendant_for_byte_range(position, position + 1)
    if node is None or node.is_error or (parent := node.parent) is None:
        return None
    if parent.type == "inline":  # Markdown's prose
        return Start(parent.start_byte, is_prose=True)
    is_stretch = node.is_named and node.type != "string_end"
    if is_stretch:
        whole = parent if _STRETCH.search(node.type) else node
        return None if parent.is_error else Start(whole.start_byte, is_prose=True)
    if parent.is_error:
        return None
    if opener := _OPENER_OF.get(node.type[-1]):
        return _start_of_pair(node, opener)
    return Start(parent.start_byte, is_prose=False)


def _start_of_pair(closer: Node, opener: str) -> Start | None:
    depth, node = 1, closer.prev_sibling
    while node:
        if not node.child_count:
            depth += (node.type == closer.type) - (opener.encode() in (node.text or b"")[:3])
        if not depth:
            return Start(node.start_byte, is_prose=False)
        node = node.prev_sibling
    return None

"""Whole syntax trees, made in a child process and copied here. Their names are tree-sitter's."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from copilot_proxy.languages.parser_process import ParserDied, ParserProcess
from copilot_proxy.languages.trees import Row, list_nodes

# Not the trimmer's process: a long file would hold up every suggestion.
_PARSER = ParserProcess(max_cpu_seconds=2)


class Point(NamedTuple):
    row: int
    column: int  # in bytes


class _Tree(NamedTuple):
    source: bytes
    rows: list[tuple[Any, ...]]


def parse(grammar: str, text: str) -> "Node | None":
    """Return the root, or None if the parser crashes or hangs on this text."""
    source = text.encode(errors="replace")
    try:
        return Node(_Tree(source, _PARSER.call(list_nodes, grammar, source)), 0)
    except ParserDied:
        return None


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    _tree: _Tree = field(repr=False)
    _index: int

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self._tree is other._tree and self._index == other._index

    @property
    def type(self) -> str:
        return self._row.type

    @property
    def is_extra(self) -> bool:
        return self._row.is_extra

    @property
    def text(self) -> bytes:
        return self._tree.source[slice(*self._row.byte_range)]

    @property
    def start_point(self) -> Point:
        return Point(*self._row.start)

    @property
    def end_point(self) -> Point:
        return Point(*self._row.end)

    @property
    def parent(self) -> "Node | None":
        return Node(self._tree, self._row.parent) if self._index else None

    @property
    def children(self) -> list["Node"]:
        return [Node(self._tree, index) for index in self._row.children]

    @property
    def named_children(self) -> list["Node"]:
        return [child for child in self.children if child._row.is_named]

    @property
    def prev_named_sibling(self) -> "Node | None":
        return next((n for n in self._named_siblings[::-1] if n._index < self._index), None)

    @property
    def next_named_sibling(self) -> "Node | None":
        return next((n for n in self._named_siblings if n._index > self._index), None)

    def child_by_field_name(self, name: str) -> "Node | None":
        return next((child for child in self.children if child._row.field == name), None)

    def field_name_for_child(self, number: int) -> str | None:
        return self.children[number]._row.field

    def descendant_for_point_range(self, start: tuple[int, int], end: tuple[int, int]) -> "Node":
        """Return the smallest node that spans the range."""
        node = self
        while inner := [c for c in node.children if c._row.start <= start and end <= c._row.end]:
            node = inner[0]
        return node

    @property
    def _row(self) -> Row:
        return Row._make(self._tree.rows[self._index])

    @property
    def _named_siblings(self) -> list["Node"]:
        return parent.named_children if (parent := self.parent) else []

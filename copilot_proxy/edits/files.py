"""A source file as the sources of candidates read it: by lines, by names and by syntax."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from rapidfuzz import fuzz, process

from copilot_proxy.languages.grammars import grammar_name
from copilot_proxy.languages.nodes import Node, parse

MAX_MATCHES = 1000
MAX_LINES_PARSED = 2000  # in one top-level statement

_TOP_LEVEL = re.compile(r"\n\n(?=[\w@#/])")


class SourceFile:
    def __init__(self, path: str, text: str, language: str = "") -> None:
        self.path, self.text = path, text
        self.lines = text.split("\n")
        self.grammar = grammar_name(path, language)
        self._trees: dict[int, Node] = {}

    def line(self, number: int) -> str:
        """Return a line, or "" beyond either end of the file."""
        return self.lines[number] if 0 <= number < len(self.lines) else ""

    def find(self, pattern: re.Pattern[str]) -> Iterator[tuple[int, int]]:
        """Yield the line and column of each match."""
        line = offset = 0
        for match in islice(pattern.finditer(self.text), MAX_MATCHES):
            line += self.text.count("\n", offset, match.start())
            offset = match.start()
            yield line, offset - self.text.rfind("\n", 0, offset) - 1

    def lines_like(self, line: str, min_similarity: float) -> list[int]:
        found = process.extract(
            line.strip(),
            self._stripped,
            scorer=fuzz.ratio,
            score_cutoff=100 * min_similarity,
            limit=None,
        )
        return [number for _, _, number in found]

    def node_at(self, line: int, column: int) -> Node | None:
        """Return None with no grammar, in a huge statement, or if the parser has crashed."""
        if not self.grammar:
            return None
        part = bisect_right(self._part_starts, line)
        if part not in self._trees:
            first, stop = [*self._part_starts, len(self.lines)][part - 1 : part + 1]
            if stop - first > MAX_LINES_PARSED:
                return None
            # The empty lines in front give each node its true row.
            text = "\n" * first + "\n".join(self.lines[first:stop]) + "\n"
            if not (root := parse(self.grammar, text)):
                self.grammar = None  # or each further question would cost another crash
                return None
            self._trees[part] = root
        at = len(self.line(line)[:column].encode())
        return self._trees[part].descendant_for_point_range((line, at), (line, at + 1))

    def column_of(self, point: tuple[int, int]) -> int:
        """Convert the parser's column, which counts bytes, to characters."""
        return len(self.line(point[0]).encode()[: point[1]].decode())

    @cached_property
    def _stripped(self) -> list[str]:
        return [line.strip() for line in self.lines]

    @cached_property
    def _part_starts(self) -> list[int]:
        """Top-level statements are parsed one by one: a long file would take 100 ms."""
        return [0, *(line + 2 for line, _ in self.find(_TOP_LEVEL))]

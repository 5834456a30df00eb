"""Cuts holes in whole files, and leaves the rest as an editor would."""

import random
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import cycle, islice, product
from typing import NamedTuple

from tree_sitter import Node, Parser

from copilot_proxy.languages.grammars import load_grammar

KINDS = "line", "brackets", "block"
MAX_LINES = 20
RUN_ON = 1500  # characters that the model would write past the hole, if nothing stopped it
NUM_TRIES = 200  # to find a hard place, where a language has any

_PAIRS = {"(": ")", "[": "]", "{": "}", "<": ">", '"': '"', "'": "'", "`": "`"}
_PAIRS |= {"${": "}", "$(": ")", "#{": "}", "$((": "))", "((": "))", "[[": "]]"}
_LINE_END = re.compile(r"[,;]?\s*(?:(?://|#|--|/\*).*)?")
_HARD = re.compile(
    r"""\$[({] | \#\{ | \bf["'].*\{             # interpolation
      | \w'\w | \#[0-9a-f]{3} | /\S*["'()]\S*/  # a quote or a comment that is none
      | ["'][^"'\s]*[][(){}]                    # a bracket that is none
      | \w<\w | </ | ``` | \b(?:end|END|fi|done|esac|endif)\b  # other closers
    """,
    re.VERBOSE,
)


class Hole(NamedTuple):
    language: str
    kind: str
    prefix: str
    missing: str
    suffix: str
    model_says: str  # the file from the cursor on
    lost: str = ""  # the true rest of the line, if the suffix has only an editor's closers for it

    @property
    def is_hard(self) -> bool:
        lines = (self.prefix.rpartition("\n")[2] + self.missing).split("\n")
        below = {line for line in self.suffix.split("\n", 11)[1:11] if len(line.strip()) > 3}
        return bool(below.intersection(lines) or _HARD.search("\n".join(lines)))

    def request(self, *, may_replace: bool = False) -> tuple[str, str, str, str, bool]:
        return self.language, self.prefix, self.suffix, self.model_says, may_replace

    def is_begun_by(self, text: str) -> bool:
        return self.missing.startswith(text.rstrip())

    def is_filled_by(self, text: str) -> bool:
        return text.rstrip() == self.missing.rstrip()

    def is_restored_by(self, text: str, num_replaced: int) -> bool:
        """Whether the line comes out as it was in the file, with what the editor had lost of it."""
        result = text + self.suffix.splitlines()[0][num_replaced:]
        is_whole = result.startswith(self.missing + self.lost.rstrip())
        return is_whole and self.model_says.startswith(result)

    def with_crlf(self) -> "Hole":
        return Hole(*(field.replace("\n", "\r\n") for field in self))


class Pair(NamedTuple):
    start: int  # after the opener
    end: int  # before the closer
    closer: str


class Source:
    def __init__(self, text: str, language: str) -> None:
        self.text, self.language = text, language

    def cut(self, kind: str, rng: random.Random) -> Hole | None:
        if kind == "line":
            return self._cut_line(rng)
        if kind == "brackets":
            return self._cut_inside(rng.choice(self._pairs), rng) if self._pairs else None
        return self._cut_block(rng) if self._blocks else None

    def _cut_line(self, rng: random.Random) -> Hole | None:
        position = rng.randrange(len(self.text))
        start, end = self._text_start(position), self._line_end(position)
        return self._hole("line", self._cursor_in(start, end, rng), end)

    def _cut_inside(self, pair: Pair, rng: random.Random) -> Hole | None:
        end = min(pair.end, self._line_end(pair.start))
        cursor = self._cursor_in(pair.start, end, rng)
        if any(pair.start < inner.start <= cursor <= inner.end for inner in self._pairs):
            cursor = pair.start
        hole = self._hole("brackets", cursor, pair.end)
        if not hole or rng.random() < 0.5:
            return hole
        # The line is being typed for the first time, and the editor has closed what is open.
        end = self._line_end(pair.end)
        still_open = [p for p in self._pairs if p.start <= cursor and pair.end <= p.end < end]
        closers = "".join(p.closer for p in sorted(still_open, key=lambda p: p.end))
        return hole._replace(suffix=closers + self.text[end:], lost=self.text[pair.end : end])

    def _cut_block(self, rng: random.Random) -> Hole | None:
        start, end, is_body = rng.choice(self._blocks)
        cursor = start if is_body else self._cursor_in(start, self._line_end(start), rng)
        return self._hole("block", cursor, end)

    def _hole(self, kind: str, cursor: int, end: int) -> Hole | None:
        text, missing = self.text, self.text[cursor:end]
        if not missing.strip() or missing.count("\n") >= MAX_LINES:
            return None
        said = text[cursor : end + RUN_ON]
        return Hole(self.language, kind, text[:cursor], missing, text[end:], said)

    def _cursor_in(self, start: int, end: int, rng: random.Random) -> int:
        """At the start, or after any key."""
        return start if end <= start or rng.random() < 1 / 3 else rng.randrange(start, end)

    def _text_start(self, position: int) -> int:
        start = self.text.rfind("\n", 0, position) + 1
        return start + _indent(self.text[start : self._line_end(start)])

    def _line_end(self, position: int) -> int:
        end = self.text.find("\n", position)
        return len(self.text) if end < 0 else end

    @cached_property
    def _nodes(self) -> list[Node]:
        # One byte for each character, so that the tree's offsets are the text's.
        data = self.text.encode("ascii", errors="replace")
        nodes = [Parser(load_grammar(self.language)).parse(data).root_node]
        for node in nodes:
            nodes += node.children
        return [node for node in nodes if not node.has_error]

    @cached_property
    def _pairs(self) -> list[Pair]:
        pairs = {pair for node in self._nodes for pair in self._pairs_among(node.children)}
        # Editors close brackets in strings, comments and prose too.
        closers = {pair.end + n for pair in pairs for n in range(len(pair.closer))}
        opened = []
        for found in re.finditer(r'[()\n"]', self.text):
            if found[0] == "(":
                opened.append(found.end())
            elif found[0] != ")":
                opened.clear()
            elif opened and (start := opened.pop()) and found.start() not in closers:
                pairs.add(Pair(start, found.start(), ")"))
        return sorted(pairs)

    def _pairs_among(self, siblings: list[Node]) -> Iterator[Pair]:
        opened: list[tuple[int, str]] = []
        for node in siblings:
            text = "" if node.child_count else self.text[node.start_byte : node.end_byte]
            if node.type == "string_start":
                text = text.lstrip("fFrRbBuU")
            if opened and text == opened[-1][1]:
                yield Pair(opened.pop()[0], node.start_byte, text)
            elif text in ("([{" if self.language == "markdown" else _PAIRS) and text in _PAIRS:
                opened.append((node.end_byte, _PAIRS[text]))

    @cached_property
    def _blocks(self) -> list[tuple[int, int, bool]]:
        """Statements of several lines, and the bodies of those: start, end and which it is."""
        blocks = set()
        for start, end in self._statements():
            blocks.add((start, end, False))
            head, *lines = self.text[start:end].split("\n")
            indent = start - self.text.rfind("\n", 0, start) - 1
            body = lines[:-1] if _indent(lines[-1]) <= indent else lines
            depths = [_indent(line) for line in body if line.strip()]
            if len(body) > 1 and body[0].strip() and depths[0] == min(depths) > indent:
                body_start = start + len(head) + 1
                body_end = body_start + len("\n".join(body).rstrip())
                blocks.add((body_start + _indent(body[0]), body_end, True))
        return sorted(blocks)

    def _statements(self) -> Iterator[tuple[int, int]]:
        """For each line that begins a construct of several lines, the shortest that has it all."""
        ends: dict[int, int] = {}
        for node in self._nodes:
            start = node.start_byte
            if start != self._text_start(start) or self._is_prose(node):
                continue
            end = start + len(self.text[start : _end_of_code(node)].rstrip())
            if _LINE_END.fullmatch(self.text, end, self._line_end(end)):
                ends[start] = min(self._line_end(end), ends.get(start, len(self.text)))
        for start, end in ends.items():
            line_start = self.text.rfind("\n", 0, start) + 1
            following = next(filter(str.strip, self.text[end : end + 500].split("\n")), "")
            # With deeper lines after it, it is only a header.
            if "\n" in self.text[start:end] and _indent(following) <= start - line_start:
                yield start, end

    def _is_prose(self, node: Node) -> bool:
        """Lines that are only wrapped, or only follow each other, make no block."""
        if self.language != "markdown":
            return node.type in ("text", "raw_text", "CharData")
        lines = filter(str.strip, self.text[node.start_byte : node.end_byte].split("\n")[1:])
        is_indented = all(_indent(line) > node.start_point.column for line in lines)
        return not (node.type == "fenced_code_block" or (node.type == "list_item" and is_indented))


def _end_of_code(node: Node) -> int:
    """Some grammars give a node the comments that follow it."""
    code = [child for child in node.children if "comment" not in child.type]
    if not code or node.children[-1].end_byte < node.end_byte - 1:
        return node.end_byte
    return _end_of_code(code[-1])


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))


def cut_holes(files: Sequence[str], language: str, count: int, seed: int) -> list[Hole]:
    """The kinds take turns. Half are in hard places, and a quarter are in CRLF files."""
    rng = random.Random(f"{language} {seed}")
    sources, sizes = [Source(text, language) for text in files], list(map(len, files))

    def any_holes(kind: str) -> Iterator[Hole]:
        while True:
            if hole := rng.choices(sources, sizes)[0].cut(kind, rng):
                yield hole

    holes = []
    for is_hard, kind in islice(cycle(product((False, True), KINDS)), count):
        tries = islice(any_holes(kind), NUM_TRIES if is_hard else 0)
        hole = next((hole for hole in tries if hole.is_hard), None) or next(any_holes(kind))
        holes.append(hole.with_crlf() if rng.random() < 0.25 else hole)
    return holes

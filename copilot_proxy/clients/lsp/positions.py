"""Converts the protocol's positions to offsets in a text.

pygls's own converter counts a character at a time, and takes a form feed for a line's end.
"""

import re
from codecs import getincrementaldecoder
from typing import NamedTuple

from lsprotocol.types import Position

_LINE_END = re.compile(r"\r\n?|\n")
_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


class Sides(NamedTuple):
    prefix: str
    suffix: str


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def line_end_of(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\r" if "\r" in text else "\n"


def count_units(text: str, encoding: str) -> int:
    codec, unit = _CODECS[encoding]
    return len(text.encode(codec, "surrogatepass")) // unit


def offset_of(text: str, position: Position, encoding: str) -> int:
    """A position past the end of its line, or of the text, means that end."""
    start = 0
    for _ in range(position.line):
        if not (line_end := _LINE_END.search(text, start)):
            return len(text)
        start = line_end.end()
    line = text[start : start + position.character].partition("\n")[0].partition("\r")[0]
    codec, unit = _CODECS[encoding]
    units = line.encode(codec, "surrogatepass")[: position.character * unit]
    decoder = getincrementaldecoder(codec)("surrogatepass")
    num_whole = len(decoder.decode(units))
    has_part, _ = decoder.getstate()  # of a character that the position cuts, or a lone surrogate
    return start + num_whole + bool(has_part)


def position_of(text: str, offset: int, encoding: str) -> Position:
    """The text's line ends are line feeds."""
    line_start = text.rfind("\n", 0, offset) + 1
    return Position(text.count("\n", 0, offset), count_units(text[line_start:offset], encoding))


def split_at(text: str, position: Position, encoding: str) -> Sides:
    """Split a text at a position, and turn its line ends into line feeds."""
    offset = offset_of(text, position, encoding)
    return Sides(with_line_feeds(text[:offset]), with_line_feeds(text[offset:]))

"""From a position in a document to the text on each side of it."""

import re
from typing import NamedTuple

from lsprotocol.types import Position
from pygls.workspace import PositionCodec

# Only these end a line. pygls, through str.splitlines, also counts form feeds and U+2028.
_LINE_END = re.compile(r"\r\n?|\n")


class Sides(NamedTuple):
    prefix: str
    suffix: str


def with_line_feeds(text: str) -> str:
    return _LINE_END.sub("\n", text)


def line_end_of(text: str) -> str:
    first = _LINE_END.search(text)
    return first[0] if first else "\n"


def split_at(text: str, position: Position, codec: PositionCodec) -> Sides:
    """With line feeds. A position past the end of its line, or of the text, means that end."""
    text = with_line_feeds(text)
    *above, rest = text.split("\n", position.line)
    if len(above) < position.line:
        return Sides(text, "")
    line = rest.partition("\n")[0]
    character = min(position.character, codec.client_num_units(line))
    column = codec.position_from_client_units([line], Position(0, character)).character
    offset = len(text) - len(rest) + column
    return Sides(text[:offset], text[offset:])

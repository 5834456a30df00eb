"""Finds brackets, quotes and comments, where there is no grammar or the parser has given up."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Literal, NamedTuple

from copilot_proxy.languages.syntax import Syntax

CLOSER_OF = {"(": ")", "[": "]", "{": "}"}
# Those that span lines, with their ends.
LONG_QUOTES = {'"""': '"""', "'''": "'''", "`": "`", "/*": "*/", "<!--": "-->"}


class Mark(NamedTuple):
    kind: Literal["open", "close", "quote", "unquote"]  # a comment is a quote too
    text: str
    start: int


class Nesting(NamedTuple):
    opened: list[Mark]  # and not closed, outermost first; only the last can be a quote
    num_stray: int  # closers that close nothing


def nesting_after(text: str, syntax: Syntax) -> Nesting:
    opened: list[Mark] = []
    num_stray = 0
    for mark in _marks(text, syntax):
        if mark.kind in ("open", "quote"):
            opened.append(mark)
        elif mark.kind == "unquote" or (opened and CLOSER_OF[opened[-1].text] == mark.text):
            opened.pop()
        else:
            num_stray += 1
    return Nesting(opened, num_stray)


def _marks(text: str, syntax: Syntax) -> Iterator[Mark]:
    position, quote = 0, ""
    while found := _pattern(syntax, quote).search(text, position):
        position, mark = found.end(), found["mark"]
        if mark is None:
            continue
        if quote:
            quote = ""
            yield Mark("unquote", mark, found.start())
        elif mark in "([{)]}":
            yield Mark("open" if mark in CLOSER_OF else "close", mark, found.start())
        else:
            quote = mark
            yield Mark("quote", mark, found.start())


@cache
def _pattern(syntax: Syntax, quote: str) -> re.Pattern[str]:
    if not quote:
        quotes = "|".join(map(re.escape, (syntax.comment, *syntax.quotes)))
        return re.compile(rf"{syntax.not_code}|(?P<mark>[][(){{}}]|{quotes})")
    escape = "" if quote in (syntax.comment, "/*", "<!--") else r"\\.|"
    # A line's end closes an ordinary quote, so that a stray one misleads us for one line only.
    line_end = "" if quote in LONG_QUOTES else r"|\n"
    end = "\n" if quote == syntax.comment else LONG_QUOTES.get(quote, quote)
    return re.compile(f"{escape}(?P<mark>{re.escape(end)}{line_end})")

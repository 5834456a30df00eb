"""Each language's comments and quotes, and a lexer for fragments that no parser would accept."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Literal, NamedTuple


@dataclass(frozen=True, slots=True)
class Syntax:
    comment: str  # begins a comment that runs to the end of the line
    quotes: tuple[str, ...]  # longest first; "/*" counts as one
    not_code: str = r"\\."  # a pattern for what only looks like a bracket, a quote or a comment


# Rust's lifetimes and C++'s digit separators are apostrophes too, so only a whole literal counts.
_CHARACTER = r"'(?:\\.|[^\\'\n])'|'\\?[^\n]?\Z"

PYTHON = Syntax("#", ('"""', "'''", '"', "'"))
SHELL = Syntax("#", ('"', "'"), r"\\.|[^\s;]#")
C = Syntax("//", ('"""', "/*", '"', "`"), _CHARACTER)
SCRIPT = Syntax("//", ('"""', "/*", '"', "'", "`"), r"\\.|[&<\w]'")
DASHES = Syntax("--", ('"', "'"))
LISP = Syntax(";", ('"',))

# By VS Code's language id, or by file extension.
_NAMES = {
    PYTHON: "python py pyi julia jl elixir ex toml",
    SHELL: "shellscript shell sh bash zsh ruby rb perl pl r yaml yml dockerfile makefile cmake",
    C: "c h cpp cc hpp cuda-cpp cu csharp cs go java kotlin kt rust rs scala swift zig",
    SCRIPT: "javascript js mjs javascriptreact jsx typescript ts typescriptreact tsx php dart",
    DASHES: "lua sql haskell hs",
    LISP: "clojure clj lisp el scheme scm",
}
_BY_NAME = {name: syntax for syntax, names in _NAMES.items() for name in names.split()}

# For clients that name no language: the ends and starts of lines give it away.
_SIGNS = {
    PYTHON: re.compile(r"^ *(?:def|class|elif|for|if) .*:$|^(?:from|import) [\w. ,]+$|^ *# ", re.M),
    SHELL: re.compile(r"^#!.*sh$|(?:^|[ \t])(?:then|do|fi|done|esac|end)$|^ *# ", re.M),
    SCRIPT: re.compile(r"[^;];$|\{$|^[ \t]*(?://|/\*)", re.M),
}


def find_syntax(language: str, path: str, *texts: str) -> Syntax:
    named = _BY_NAME.get(language.lower()) or _BY_NAME.get(path.rpartition(".")[2].lower())
    return named or max(_SIGNS, key=sum(map(_count_signs, texts), Counter[Syntax]()).__getitem__)


@lru_cache(256)
def _count_signs(text: str) -> Counter[Syntax]:
    return Counter({syntax: len(signs.findall(text)) for syntax, signs in _SIGNS.items()})


CLOSER_OF = {"(": ")", "[": "]", "{": "}"}


class Mark(NamedTuple):
    kind: Literal["open", "close", "quote", "unquote"]  # a comment is a quote too
    text: str
    start: int


def end_of_quote(quote: str, syntax: Syntax) -> str:
    return {"/*": "*/", syntax.comment: "\n"}.get(quote, quote)


def spans_lines(quote: str) -> bool:
    return quote in ('"""', "'''", "`", "/*")


def marks(text: str, syntax: Syntax, quote: str = "") -> Iterator[Mark]:
    """`quote` is the one that is open where the text starts."""
    position = 0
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
    escape = "" if quote in (syntax.comment, "/*") else r"\\.|"
    # A line's end closes an ordinary quote, so that a stray one misleads us for one line only.
    line_end = "" if spans_lines(quote) else r"|\n"
    return re.compile(f"{escape}(?P<mark>{re.escape(end_of_quote(quote, syntax))}{line_end})")

"""Each language's grammar, comments and quotes."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache

from copilot_proxy.languages.grammars import grammar_name


@dataclass(frozen=True, slots=True)
class Syntax:
    comment: str  # begins a comment that runs to the end of the line
    quotes: tuple[str, ...]  # longest first; "/*" and "<!--" count
    not_code: str = r"\\."  # a pattern for what only looks like a bracket, a quote or a comment
    grammar: str | None = None


# Rust's lifetimes and C++'s digit separators are apostrophes too, so only a whole literal counts.
_CHARACTER = r"'(?:\\.|[^\\'\n])'|'\\?[^\n]?\Z"

PYTHON = Syntax("#", ('"""', "'''", '"', "'"))
SHELL = Syntax("#", ('"', "'"), r"\\.|[^\s;]#")
C = Syntax("//", ('"""', "/*", '"', "`"), _CHARACTER)
SCRIPT = Syntax("//", ('"""', "/*", '"', "'", "`"), r"\\.|[&<\w]'")
DASHES = Syntax("--", ('"', "'"))
SQL = Syntax("--", ("/*", '"', "'"))
LISP = Syntax(";", ('"',))
MARKUP = Syntax("//", ("<!--", '"'), r"\\.|://", grammar="html")

# By VS Code's language id, or by file extension.
_NAMES = {
    PYTHON: "python py pyi julia jl elixir ex toml",
    SHELL: "shellscript shell sh bash zsh ruby rb perl pl r yaml yml dockerfile make cmake",
    C: "c h cpp cc hpp cuda-cpp cu c_sharp go java kotlin kt rust rs scala swift zig",
    SCRIPT: "javascript js mjs javascriptreact jsx typescript ts typescriptreact tsx php dart",
    DASHES: "lua haskell hs",
    SQL: "sql",
    LISP: "clojure clj lisp el scheme scm",
    MARKUP: "html xml",
}
_BY_NAME = {name: syntax for syntax, names in _NAMES.items() for name in names.split()}

# For clients that name no language: the ends and starts of lines give it away.
_SIGNS = {
    PYTHON: re.compile(r"^ *(?:def|class|elif|for|if) .*:$|^(?:from|import) [\w. ,]+$|^ *# ", re.M),
    SHELL: re.compile(r"^#!.*sh$|(?:^|[ \t])(?:then|do|fi|done|esac|end)$|^ *# ", re.M),
    SCRIPT: re.compile(r"[^;];$|\{$|^[ \t]*(?://|/\*)", re.M),
    MARKUP: re.compile(r"^[ \t]*<[/\w].*>$", re.M),
}


def find_syntax(language: str, path: str, *texts: str) -> Syntax:
    named, grammar = _look_up(language, path)
    syntax = named or max(_SIGNS, key=sum(map(_count_signs, texts), Counter[Syntax]()).__getitem__)
    return replace(syntax, grammar=grammar) if grammar else syntax


@lru_cache(256)
def _look_up(language: str, path: str) -> tuple[Syntax | None, str | None]:
    grammar = grammar_name(path, language)
    names = language.lower(), path.rpartition(".")[2].lower(), grammar
    return next((_BY_NAME[name] for name in names if name in _BY_NAME), None), grammar


@lru_cache(256)
def _count_signs(text: str) -> Counter[Syntax]:
    return Counter({syntax: len(signs.findall(text)) for syntax, signs in _SIGNS.items()})

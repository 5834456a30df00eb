"""The known languages, with the names, grammar, comments and quotes of each."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple


@dataclass(frozen=True, slots=True)
class Syntax:
    comment: str  # begins a comment that runs to the end of the line
    quotes: tuple[str, ...]  # longest first; "/*" and "<!--" count
    not_code: str = r"\\."  # a pattern for what only looks like a bracket, a quote or a comment
    grammar: str | None = None


# Rust's lifetimes and C++'s digit separators are apostrophes too, so only a whole literal counts.
_CHARACTER = r"'(?:\\.|[^\\'\n])'|'\\?[^\n]?\Z"
# A prime or a transpose, as in `foldl'` and `(A * B)'`.
_PRIME = r"(?<=[\w)\]}'.])'"

PYTHON = Syntax("#", ('"""', "'''", '"', "'"))
SHELL = Syntax("#", ('"', "'"), r"\\.|[^\s;]#")
C = Syntax("//", ('"""', "/*", '"', "`"), _CHARACTER)
SCRIPT = Syntax("//", ('"""', "/*", '"', "'", "`"), r"\\.|[&<\w]'")
DASHES = Syntax("--", ('"', "'"))
HASKELL = Syntax("--", ('"', "'"), _PRIME)
ML = Syntax("//", ('"""', '"'), _CHARACTER)
JULIA = Syntax("#", ('"""', '"', "'"), _PRIME)
MATLAB = Syntax("%", ('"', "'"), _PRIME)
TEX = Syntax("%", ("$",))
SQL = Syntax("--", ("/*", '"', "'"))
LISP = Syntax(";", ('"',))
MARKUP = Syntax("//", ("<!--", '"'), r"\\.|://", grammar="html")


class Language(NamedTuple):
    name: str  # under which the statistics count it
    aliases: str  # editors' ids for it, and its files' extensions and names
    syntax: Syntax | None = None  # None: it is inferred from the text
    grammar: str | None = None  # tree-sitter's


_LANGUAGES = (
    Language("ada", "ada adb ads", HASKELL),
    Language("c", "c", C, "c"),
    Language("c", "h", C, "cpp"),  # a header may hold either language
    Language("clojure", "clojure clj cljs", LISP),
    Language("cmake", "cmake", SHELL),
    Language("cpp", "cpp c++ cc cxx hh hpp hxx cuda-cpp cu", C, "cpp"),
    Language("csharp", "csharp c_sharp c# cs", C, "c_sharp"),
    Language("css", "css", grammar="css"),
    Language("css", "scss less"),
    Language("dart", "dart", SCRIPT),
    Language("dockerfile", "dockerfile", SHELL),
    Language("elixir", "elixir ex exs", PYTHON),
    Language("elm", "elm", HASKELL),
    Language("fsharp", "fsharp fs fsi fsx", ML),
    Language("go", "go", C, "go"),
    Language("haskell", "haskell hs purescript purs", HASKELL),
    Language("html", "html htm", MARKUP, "html"),
    Language("java", "java", C, "java"),
    Language("javascript", "javascript javascriptreact js jsx mjs cjs", SCRIPT, "javascript"),
    Language("json", "json jsonc", grammar="json"),
    Language("julia", "julia jl", JULIA),
    Language("kotlin", "kotlin kt kts", C, "kotlin"),
    Language("latex", "latex tex plaintex", TEX),
    Language("lean", "lean lean4", HASKELL),
    Language("lisp", "lisp emacs-lisp el scheme scm", LISP),
    Language("lua", "lua", DASHES, "lua"),
    Language("makefile", "makefile gnumakefile make mk", SHELL, "make"),
    Language("markdown", "markdown md", grammar="markdown"),
    Language("matlab", "matlab octave", MATLAB),
    Language("ocaml", "ocaml ml mli", ML),
    Language("perl", "perl pl pm", SHELL),
    Language("php", "php", SCRIPT, "php"),
    Language("powershell", "powershell ps1"),
    Language("python", "python py pyi", PYTHON, "python"),
    Language("python", "ipynb"),  # its cells may be in any language
    Language("r", "r", SHELL),
    Language("ruby", "ruby rb rakefile gemfile", SHELL, "ruby"),
    Language("rust", "rust rs", C, "rust"),
    Language("scala", "scala", C),
    Language("shell", "shell shellscript sh bash zsh", SHELL, "bash"),
    Language("sql", "sql", SQL, "sql"),
    Language("svelte", "svelte", MARKUP, "html"),
    Language("swift", "swift", C, "swift"),
    Language("terraform", "terraform hcl tf"),
    Language("toml", "toml", PYTHON, "toml"),
    Language("typescript", "typescript ts mts cts", SCRIPT, "typescript"),
    Language("typescript", "typescriptreact tsx", SCRIPT, "tsx"),
    Language("verilog", "verilog systemverilog sv", C),
    Language("vhdl", "vhdl vhd", HASKELL),
    Language("vue", "vue", MARKUP, "html"),
    Language("xml", "xml svg xsd xsl", MARKUP, "xml"),
    Language("yaml", "yaml yml dockercompose", SHELL, "yaml"),
    Language("zig", "zig", C),
)
_BY_ALIAS = {alias: language for language in _LANGUAGES for alias in language.aliases.split()}

# For clients that name no language: the ends and starts of lines give it away.
_SIGNS = {
    PYTHON: re.compile(r"^ *(?:def|class|elif|for|if) .*:$|^(?:from|import) [\w. ,]+$|^ *# ", re.M),
    SHELL: re.compile(r"^#!.*sh$|(?:^|[ \t])(?:then|do|fi|done|esac|end)$|^ *# ", re.M),
    SCRIPT: re.compile(r"[^;];$|\{$|^[ \t]*(?://|/\*)", re.M),
    MARKUP: re.compile(r"^[ \t]*<[/\w].*>$", re.M),
}


def find_language(language_id: str, path: str) -> Language:
    """Look a file up by the editor's id for its language, and then by its extension or name."""
    ending = path.replace("\\", "/").rpartition("/")[2].rpartition(".")[2]
    by_path = _BY_ALIAS.get(ending.lower(), Language("other", ""))
    by_id = _BY_ALIAS.get(language_id.lower(), by_path)
    return by_id._replace(
        syntax=by_id.syntax or by_path.syntax, grammar=by_id.grammar or by_path.grammar
    )


def find_syntax(language_id: str, path: str, *texts: str) -> Syntax:
    """Return the file's syntax. For an unknown language, it is inferred from the texts."""
    _, _, known, grammar = find_language(language_id, path)
    syntax = known or max(_SIGNS, key=sum(map(_count_signs, texts), Counter[Syntax]()).__getitem__)
    return replace(syntax, grammar=grammar) if grammar else syntax


@lru_cache(256)
def _count_signs(text: str) -> Counter[Syntax]:
    return Counter({syntax: len(signs.findall(text)) for syntax, signs in _SIGNS.items()})

"""The tree-sitter grammars that are installed with the product. Each is loaded on first use."""

import importlib
from functools import cache
from pathlib import PurePath

from tree_sitter import Language

# A grammar's name, and what else stands for it: editors' language ids, extensions and file names.
_ALIASES = {
    "bash": "shellscript shell sh zsh",
    "c": "",
    "c_sharp": "csharp cs",
    "cpp": "h cc cxx hh hpp hxx cuda-cpp cu",
    "css": "",
    "go": "",
    "html": "htm vue svelte",
    "java": "",
    "javascript": "js mjs cjs jsx javascriptreact",
    "json": "jsonc",
    "kotlin": "kt kts",
    "lua": "",
    "make": "makefile gnumakefile mk",
    "markdown": "md",
    "php": "",
    "python": "py pyi",
    "ruby": "rb rakefile gemfile",
    "rust": "rs",
    "sql": "",
    "swift": "",
    "toml": "",
    "tsx": "typescriptreact",
    "typescript": "ts mts cts",
    "xml": "svg xsd xsl",
    "yaml": "yml dockercompose",
}
_NAMES = {alias: name for name, aliases in _ALIASES.items() for alias in (name, *aliases.split())}

# The packages that hold several grammars, and the function for the one that we want.
_SHARED_PACKAGES = {
    "php": ("php", "language_php_only"),
    "tsx": ("typescript", "language_tsx"),
    "typescript": ("typescript", "language_typescript"),
    "xml": ("xml", "language_xml"),
}


def grammar_name(path: str | PurePath, language: str = "") -> str | None:
    """By an editor's id for the language, or else by the file's extension or name."""
    ending = str(path).replace("\\", "/").rpartition("/")[2].rpartition(".")[2]
    return _NAMES.get(language.lower()) or _NAMES.get(ending.lower())


def grammar_for(path: str | PurePath) -> Language | None:
    name = grammar_name(path)
    return load_grammar(name) if name else None


@cache
def load_grammar(name: str) -> Language:
    package, function = _SHARED_PACKAGES.get(name, (name, "language"))
    return Language(getattr(importlib.import_module(f"tree_sitter_{package}"), function)())

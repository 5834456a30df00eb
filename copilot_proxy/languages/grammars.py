"""The tree-sitter grammars that are installed with the product. Each is loaded on first use."""

import importlib
from functools import cache
from pathlib import PurePath

from tree_sitter import Language

from copilot_proxy.languages.syntax import find_language

# The packages that hold several grammars, and the function for the one that we want.
_SHARED_PACKAGES = {
    "php": ("php", "language_php_only"),
    "tsx": ("typescript", "language_tsx"),
    "typescript": ("typescript", "language_typescript"),
    "xml": ("xml", "language_xml"),
}


def grammar_name(path: str | PurePath, language: str = "") -> str | None:
    return find_language(language, str(path)).grammar


def grammar_for(path: str | PurePath) -> Language | None:
    name = grammar_name(path)
    return load_grammar(name) if name else None


@cache
def load_grammar(name: str) -> Language:
    package, function = _SHARED_PACKAGES.get(name, (name, "language"))
    return Language(getattr(importlib.import_module(f"tree_sitter_{package}"), function)())

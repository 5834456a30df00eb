"""Whether a file still parses."""

import ast
import importlib
import warnings
from functools import cache

from tree_sitter import Language, Node, Parser

# By file extension: the name of the language's tree-sitter grammar.
LANGUAGES = {
    ".py": "python",
    **dict.fromkeys([".js", ".mjs", ".cjs", ".jsx"], "javascript"),
    ".ts": "typescript",
    ".tsx": "tsx",
    ".go": "go",
    ".java": "java",
    ".rs": "rust",
    ".sh": "bash",
    ".c": "c",
    **dict.fromkeys([".h", ".cc", ".cpp", ".hpp"], "cpp"),
}


def still_parses(original: str, edited: str, extension: str) -> bool | None:
    """None if that cannot be told. Grammars trip on some good code, so only new errors count."""
    language = LANGUAGES.get(extension)
    if language is None:
        return None
    if language == "python":  # Python's own parser also checks the indentation
        return _is_python(edited) if _is_python(original) else None
    parser = _parser(language)
    before, after = (parser.parse(text.encode(errors="replace")) for text in (original, edited))
    return _num_errors(after.root_node) <= _num_errors(before.root_node)


def _is_python(text: str) -> bool:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


@cache
def _parser(language: str) -> Parser:
    if language in ("typescript", "tsx"):
        grammar = getattr(importlib.import_module("tree_sitter_typescript"), f"language_{language}")
    else:
        grammar = importlib.import_module(f"tree_sitter_{language}").language
    return Parser(Language(grammar()))


def _num_errors(root: Node) -> int:
    count, nodes = 0, [root]
    while nodes:
        node = nodes.pop()
        count += node.is_error or node.is_missing
        nodes += (child for child in node.children if child.has_error)
    return count

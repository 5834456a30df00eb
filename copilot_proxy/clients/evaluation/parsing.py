"""Checks whether a file still parses once a suggestion is inserted."""

import ast
import warnings

from tree_sitter import Node, Parser

from copilot_proxy.languages.grammars import grammar_name, load_grammar

# Programs only: a folder's prose and data would say little about a model for code.
_EXTENSIONS = ".py .js .mjs .cjs .jsx .ts .tsx .go .java .rs .sh .c .h .cc .cpp .hpp"
LANGUAGES = {ending: name for ending in _EXTENSIONS.split() if (name := grammar_name(ending))}


def still_parses(original: str, edited: str, extension: str) -> bool | None:
    """Tell whether the edit added no syntax error, or return None if that cannot be told."""
    language = LANGUAGES.get(extension.lower())
    if language is None:
        return None
    if language == "python":  # Python's own parser also checks the indentation
        return _is_python(edited) if _is_python(original) else None
    # Grammars trip on some good code, so only new errors count.
    parser = Parser(load_grammar(language))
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


def _num_errors(root: Node) -> int:
    count, nodes = 0, [root]
    while nodes:
        node = nodes.pop()
        count += node.is_error or node.is_missing
        nodes += (child for child in node.children if child.has_error)
    return count

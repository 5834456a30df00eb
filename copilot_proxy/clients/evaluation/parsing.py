"""Checks whether a file still parses once a suggestion is inserted."""

import ast
import math
import warnings

from copilot_proxy.languages.grammars import grammar_name
from copilot_proxy.languages.parser_process import ParserDied, ParserProcess
from copilot_proxy.languages.trees import count_tree_errors

# Programs only: a folder's prose and data would say little about a model for code.
_EXTENSIONS = ".py .js .mjs .cjs .jsx .ts .tsx .go .java .rs .sh .c .h .cc .cpp .hpp"
LANGUAGES = {ending: name for ending in _EXTENSIONS.split() if (name := grammar_name(ending))}
_PARSER = ParserProcess(max_cpu_seconds=10)


def still_parses(original: str, edited: str, extension: str) -> bool | None:
    """Tell whether the edit added no syntax error, or return None if that cannot be told."""
    language = LANGUAGES.get(extension.lower())
    if language is None:
        return None
    if language == "python":  # Python's own parser also checks the indentation
        return _is_python(edited) if _is_python(original) else None
    # Grammars trip on some good code, so only new errors count.
    try:
        before, after = (
            _PARSER.call(count_tree_errors, language, text, math.inf) for text in (original, edited)
        )
    except ParserDied:
        return None
    return None if before is None or after is None else after <= before


def _is_python(text: str) -> bool:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True

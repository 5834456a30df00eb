"""Finds the end of statements whose length neither their indent nor the parser shows.

SQL is valid after nearly any clause, a comment after any line, and an outline has no `#if`. No
grammar that we have knows LaTeX's environments or a template's tags.
"""

import re

from copilot_proxy.trim.cursor import InsertionPoint, Line

PREPROCESSED = "c", "cpp", "c_sharp"
_DOC_COMMENT = "///"

_IF, _ENDIF = (re.compile(rf"(?m)^[ \t]*#[ \t]*{word}") for word in ("if", "endif"))
# In a programming language, a tag is only part of a string.
_GRAMMARS_WITH_TAGS = None, "html", "xml", "markdown", "yaml", "sql"
_JINJA_BLOCKS = r"(?:if|for|block|macro|call|filter|with|raw|unless|case|capture|comment)\b"
# What opens and what closes a block in LaTeX, Jinja and its kin, Handlebars and Svelte, Go's
# templates, and ERB.
_TAG_PAIRS = [
    (re.compile(opener), re.compile(closer))
    for opener, closer in (
        (r"\\begin\{(?!document)", r"\\end\{(?!document)"),
        (rf"\{{%[-+]?\s*{_JINJA_BLOCKS}", rf"\{{%[-+]?\s*end{_JINJA_BLOCKS}"),
        (r"\{#(?:if|each|unless|with|await|key)\b", r"\{/(?:if|each|unless|with|await|key)\b"),
        (r"\{\{-?\s*(?:if|range|with|define|block)\s", r"\{\{-?\s*end\b"),
        (r"<%[-=]?(?:\s*(?:if|unless|case|while)\b|[^%\n]*\bdo\b)[^%{\n]*%>", r"<%-?\s*end\b"),
    )
]
_FUNCTION_BODY = re.compile(r"\b(?:as|do)\s+(\$\w*\$)", re.IGNORECASE)


def has_open_region(cursor: InsertionPoint, text: str) -> bool:
    """Whether the text begins a tag, an `#if` or a body in SQL that the file does not end."""
    written = cursor.before + text
    if _has_open_tag(cursor, written):
        return True
    if cursor.syntax.grammar in PREPROCESSED:
        return _has_open_if(written) and _has_open_if(f"{cursor.above}{written}\n{cursor.below}")
    if cursor.syntax.grammar != "sql" or not (bodies := [*_FUNCTION_BODY.finditer(written)]):
        return False
    rest, quote = written[bodies[-1].end() :] + cursor.after + cursor.below, bodies[-1][1]
    return quote not in _FUNCTION_BODY.split(rest, maxsplit=1)[0]


def is_closed_if(cursor: InsertionPoint, text: str) -> bool:
    """Whether the text is an `#if` with its `#endif`, so that no further line belongs to it."""
    is_if = cursor.syntax.grammar in PREPROCESSED and _IF.match((cursor.before + text).lstrip())
    return bool(is_if) and not (text.endswith("\\") or has_open_region(cursor, text))


def is_directive(cursor: InsertionPoint, line: Line) -> bool:
    return cursor.syntax.grammar in PREPROCESSED and line.text.lstrip().startswith("#")


def runs_on(cursor: InsertionPoint, text: str, line: Line) -> bool | None:
    """Whether the line continues the text's statement, or None if more of it is needed to tell."""
    last = (cursor.before + text).rpartition("\n")[2].lstrip()
    begun, below = line.text.lstrip(), cursor.line_below.lstrip()
    if last.startswith(_DOC_COMMENT) and not below.startswith(_DOC_COMMENT):
        is_too_early = len(begun) < len(_DOC_COMMENT) and not line.is_whole
        return None if is_too_early else begun.startswith(_DOC_COMMENT)
    if cursor.syntax.grammar == "sql" and _lacks_terminator(last):
        if line.start > line.previous_end + 1:  # many scripts part statements by a blank line alone
            return False
        if not (line.is_whole or " " in begun):
            return None
        return begun.lower().split()[:1] != below.lower().split()[:1]
    return False


def _lacks_terminator(sql_line: str) -> bool:
    code = sql_line.partition("--")[0].rstrip()
    return bool(code) and not code.endswith((";", ",", "*/"))


def _has_open_if(text: str) -> bool:
    return len(_IF.findall(text)) > len(_ENDIF.findall(text))


def _has_open_tag(cursor: InsertionPoint, written: str) -> bool:
    if cursor.syntax.grammar not in _GRAMMARS_WITH_TAGS:
        return False
    texts = written, f"{cursor.above}{written}{cursor.after}\n{cursor.below}"
    return any(
        all(len(opener.findall(text)) > len(closer.findall(text)) for text in texts)
        for opener, closer in _TAG_PAIRS
    )

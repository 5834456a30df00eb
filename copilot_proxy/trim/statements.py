"""Tells from the start of a line which statement it belongs to."""

import re

UNFINISHED_LINE_ENDS = "\\", "&&", "||", " +", " |", "|>", "%>%", "%<>%", "%$%", "%T>%"

_MARKS = "{", "}", ")", "]", ">", "</", "/>", "-->", "&&", "||", "|>"
_BEGUN_MARKS = {mark[:length] for mark in _MARKS for length in range(1, len(mark))}
_CLAUSES = "else", "elif", "elsif", "elseif", "except", "catch", "finally", "rescue", "ensure"
# These are also the names of keys and variables.
_WORDS = (
    *("end", "END", "fi", "done", "esac", "endif", "endef"),
    *("endfor", "endforeach", "endwhile", "endfunction", "endmacro", "endmodule", "endcase"),
    *("then", "do", "until", "where", "and", "AND", "or", "OR"),
)
_CONTINUATION = re.compile(
    rf"""\s*(?: {"|".join(map(re.escape, _MARKS))}
              | (?:{"|".join(_CLAUSES)})(?![\w-])
              | (?:{"|".join(_WORDS)})(?![\w-]|\s*[=:]) )""",
    re.VERBOSE,
)
# Decorators, annotations, attributes and templates.
_LEAD_IN = re.compile(r"\s*(?:@[\w.]+(?:\(.*)?|#\[.*|\[[A-Z].*\]|template\s*<.*>)\s*")


def continues(line: str) -> bool:
    """Whether a line belongs to the statement above, although it is indented no deeper."""
    return bool(_CONTINUATION.match(line))


def may_yet_continue(begun: str) -> bool:
    """Whether more of the line is needed to tell if it continues the statement above."""
    begun = begun.strip()
    return any(start.startswith(begun) for start in (*_CLAUSES, *_WORDS)) or begun in _BEGUN_MARKS


def leads_in(line: str) -> bool:
    """Whether a line belongs to the statement below, as a decorator does."""
    return bool(_LEAD_IN.fullmatch(line))

"""Indents a suggestion as the file is indented.

A model copies the indents that it is shown, but most models are shown nothing below the cursor.
"""

import re

from copilot_proxy.trim.cursor import REACH, InsertionPoint

# One space is no indent: it sets in the stars of a block comment.
_SPACES, _TABS = re.compile(r"(?m)^ {2,}(?=\S)"), re.compile(r"(?m)^\t+(?=\S)")


def with_indents_of_file(cursor: InsertionPoint, text: str) -> str:
    """Turn spaces into tabs in a file that has only tabs, and the other way round."""
    mixes_both = cursor.tab_width == 8
    if mixes_both or (cursor.before and "\n" not in text):
        return text
    file = f"{cursor.above[-REACH:]}{cursor.before}.\n{cursor.below[:REACH]}"
    spaces, tabs = _SPACES.findall(file), _TABS.findall(file)
    lead = "." * bool(cursor.before)  # the cursor's own line has its indent already
    if tabs and not spaces and (first := _SPACES.search(lead + text)):
        width = min(len(first[0]), cursor.tab_width)
        return _SPACES.sub(lambda m: "\t" * (len(m[0]) // width) or m[0], lead + text)[len(lead) :]
    if spaces and not tabs and cursor.syntax.grammar not in ("make", "go"):
        return _TABS.sub(lambda m: min(spaces) * len(m[0]), lead + text)[len(lead) :]
    return text

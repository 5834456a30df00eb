"""Every message that the troubleshooting page quotes is one that the product can print."""

import ast
import re

from copilot_proxy.config.sources import CHECKOUT


def quoted_messages():
    """What is in backticks in the first column of each table headed Message."""
    page = (CHECKOUT / "docs/troubleshooting.md").read_text(encoding="utf-8")
    for table in re.findall(r"(?m)^\| Message \|.*\n\|-.*\n((?:\|.*\n)+)", page):
        for row in table.splitlines():
            quotes = re.findall(r"`(.+?)`", row.split("|")[1])
            assert quotes, row
            yield from quotes


def strings_in(node):
    """String literals, each on one line, but no docstrings. An f-string's values become NULs."""
    match node:
        case ast.Expr(ast.Constant()):
            return
        case ast.Constant(str(text)):
            yield text.replace("\n", " ")
        case ast.JoinedStr(parts):
            yield "".join(part.value if isinstance(part, ast.Constant) else "\0" for part in parts)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from strings_in(child)


def test_each_quoted_message_occurs_in_the_source():
    strings = [(CHECKOUT / "scripts/bootstrap").read_text()]
    for package in ("copilot_proxy", "converter", "scripts/installer"):
        for file in (CHECKOUT / package).rglob("*.py"):
            strings += strings_in(ast.parse(file.read_bytes()))
    source = "\n".join(strings)

    patterns = {quote: re.escape(quote).replace("…", ".*") for quote in quoted_messages()}
    assert len(patterns) > 40
    assert [quote for quote, pattern in patterns.items() if not re.search(pattern, source)] == []

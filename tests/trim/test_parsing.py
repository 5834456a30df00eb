"""The lexer stands in for a parser that stalls or dies, and the outline stays small and whole."""

import pytest

from copilot_proxy.languages.syntax import find_syntax
from copilot_proxy.trim import parsing
from copilot_proxy.trim.cursor import read_cursor
from copilot_proxy.trim.outline import outline
from copilot_proxy.trim.rules import Draft, trim
from tests.scripted import ScriptedEngine, serving


def cursor_in(buffer, language):
    return read_cursor(*buffer.split("▮"), find_syntax(language, ""))


@pytest.mark.parametrize(("language", "block"), [("yaml", "- "), ("yaml", "? "), ("md", "> ")])
def test_blocks_nested_past_a_scanners_memory_are_left_to_the_lexer(language, block):
    cursor = cursor_in(block * 1000 + "f(▮)\n", language)
    assert trim(cursor, Draft("g(a)) b\n", is_over=True)).text == "g(a)"


def test_a_scanner_that_crashes_does_so_once_for_a_suggestion_and_the_next_is_parsed(caplog):
    cursor = cursor_in(f"a = <<{'A' * 1019}\nf(▮)\n", "ruby")
    for end in range(1, 8):
        trimmed = trim(cursor, Draft("g(a)) b\n"[:end], is_over=end == 7))
    assert trimmed.text == "g(a)"
    assert len(caplog.messages) <= 1  # none, should the grammar be mended
    assert parsing.count_errors(cursor_in("x = ▮\n", "ruby"), "1 +* /") == 1


def test_the_server_answers_a_request_that_crashes_a_scanner():
    engine = ScriptedEngine("g(a)) b\n")
    prompt, ruby = f"b = <<{'B' * 1019}\nf(", {"language": "ruby"}
    with serving(engine) as server:
        assert server.text(prompt=prompt, suffix=")\n", extra=ruby) == "g(a)"
        assert server.http.get("/health").is_success


def test_a_parse_that_runs_out_of_time_is_left_to_the_lexer(monkeypatch):
    assert parsing.count_errors(cursor_in("in_time = ▮\n", "python"), "a b") == 1
    monkeypatch.setattr(parsing, "LONGEST_PARSE_SECONDS", 0)
    cursor = cursor_in("too_late = ▮\n", "python")
    assert (parsing.count_errors(cursor, "a b"), parsing.count_errors(cursor, "((a")) == (0, 2)


def test_the_outline_of_a_long_file_is_short_and_parses():
    method = "  f() {\n    if (a) {\n      b();\n    }\n  }\n"
    calls = "      c(1,\n        2);\n" * 200
    body = f"    if (a) {{\n{calls}    }} else {{\n{calls}      ▮\n{calls}    }}\n"
    middle = f"  g(a,\n      b) {{\n{body}"
    cursor = cursor_in(f"class A {{\n{method * 200}{middle}  }}\n{method * 200}}}\n", "js")
    assert len("".join(outline(cursor))) < 1000
    assert (parsing.count_errors(cursor, "d();"), parsing.count_errors(cursor, "d());")) == (0, 1)

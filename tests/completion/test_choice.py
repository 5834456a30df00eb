from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from copilot_proxy.completion.request import Editor
from copilot_proxy.engines.base import Token
from copilot_proxy.sessions.generation import Step
from tests.completion.choices import choice_for
from tests.completion.test_confidence import tokens

ALPHABET = "ab\né🦊"
STOPS = st.lists(st.text(ALPHABET, min_size=1, max_size=3), max_size=3)
CUTS = st.sets(st.integers(0, 60))


def run(data, cuts, stops):
    edges = sorted({0, len(data)} | {cut for cut in cuts if cut < len(data)})
    choice = choice_for("", stops=stops)
    for start, end in pairwise(edges):
        choice.add(Step([Token(data[start:end])]))
        if choice.finish_reason:
            return choice
    choice.add(Step([], "length"))
    return choice


@given(st.text(ALPHABET, max_size=20), CUTS, STOPS)
def test_the_text_ends_at_the_first_stop_wherever_tokens_are_cut(text, cuts, stops):
    expected, reason = text, "length"
    for end in range(len(text) + 1):
        if found := [stop for stop in stops if text[:end].endswith(stop)]:
            expected, reason = text[: end - max(map(len, found))], "stop"
            break
    choice = run(text.encode(), cuts, stops)
    assert (choice.text, choice.finish_reason) == (expected, reason)


@given(st.binary(max_size=30), CUTS)
def test_invalid_bytes_become_replacement_characters(data, cuts):
    data += b"."
    assert run(data, cuts, []).text == data.decode(errors="replace")


def test_half_a_character_at_the_limit_is_dropped_but_counted():
    choice = run("a🦊".encode()[:3], {1, 2}, [])
    assert (choice.text, choice.num_tokens) == ("a", 3)


def test_only_what_may_begin_a_stop_is_held():
    choice = choice_for("", stops=["\n\n"])
    choice.add(Step([Token(b"a\n")]))
    assert choice.text == "a"
    choice.add(Step([Token(b"b")]))
    assert choice.text == "a\nb"


def test_a_token_that_straddles_the_stop_counts_and_later_ones_do_not():
    choice = run(b"ab;\n\n", {2, 4}, ["\n\n"])
    assert (choice.text, [offset for _, offset in choice.tokens]) == ("ab;", [0, 2])


@pytest.mark.parametrize(
    ("buffer", "script", "may_replace", "user_sees"),
    [
        ("f(▮)", "get|(|'key'|)| +| more@0.1|)", False, "f(get('key') +▮)"),
        ("a = ▮ + b", "total|(|items@0.1|)| +| b", False, "a = total▮ + b"),
        ("f(g(▮))", "first|),| second@0.1|)", False, "f(g(first▮))"),
        ("f(g(▮))", "first|),| second@0.1|)", True, "f(g(first▮))"),
        ("f(g(▮))", "first|),| second|)|.|more@0.1", True, "f(g(first), second).▮"),
    ],
)
def test_doubt_releases_what_the_rules_were_holding(buffer, script, may_replace, user_sees):
    prefix, suffix = buffer.split("▮")
    editor, written = Editor(language="python"), tokens(script)
    for steps in [written], [[token] for token in written]:
        choice = choice_for(prefix, 0.5, suffix=suffix, editor=editor, may_replace=may_replace)
        for step in steps:
            choice.add(Step(step))
        assert choice.finish_reason == "stop"
        assert f"{prefix}{choice.text}▮{suffix[choice.num_replaced :]}" == user_sees

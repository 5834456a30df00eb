"""Quotes, replace ranges and the confidence slider, in a real browser."""

import math

import pytest
from playwright.sync_api import expect

from copilot_proxy.engines.base import Score, Token
from tests.scripted import ScriptedEngine, serving

DEF = "def f():\n    "


def test_a_docstring_is_opened_once_and_closed_once(playground, server):
    playground.open(server.url)
    for typed, result in {
        '"""': '"""▮"""',
        '"""Doc."""': '"""Doc."""▮',
        '""""""': '""""""▮',
        "r'''Doc.\n'''": "r'''Doc.\n    '''▮",
        'f"""{x}"""': 'f"""{x}"""▮',
        '"""Say "hi" twice."""': '"""Say "hi" twice."""▮',
        '"""Doc."""\nx = "': '"""Doc."""\n    x = "▮"',
    }.items():
        playground.write(DEF)
        playground.keys.type(typed + "▮")
        assert playground.document == DEF + result

    playground.write(DEF + '"""Opened by a suggestion.')
    playground.keys.type('"""')
    assert playground.document == DEF + '"""Opened by a suggestion."""'


@pytest.mark.parametrize("typed", ["", '"""', '"""R"'])
def test_a_real_models_docstring_ends_when_taken_word_by_word(playground, embedded_server, typed):
    playground.open(embedded_server.url)
    playground.keys.type(typed)
    playground.settle()
    playground.page.get_by_role("slider").fill("0")
    playground.code.focus()
    for _ in range(60):
        playground.settle()
        if not playground.ghost.count():
            break
        playground.keys.press("Control+ArrowRight")
    assert not playground.ghost.count(), playground.document
    body = playground.document.partition("standard_deviation")[2]
    assert body.count('"""') == 2
    compile(playground.document, "stats.py", "exec")


def test_a_suggestion_passes_over_the_bracket_that_the_editor_closed(playground, server, engine):
    playground.open(server.url)
    playground.page.get_by_text("cart.ts").click()
    engine.script = ["g(a), b", ");"]

    def begin():
        playground.write("f")
        playground.keys.type("(")
        playground.settle()
        assert playground.ghost.all_text_contents() == ["g(a), b", ";"]

    begin()
    playground.keys.press("Tab")
    assert playground.document == "f(g(a), b);"
    playground.keys.press("ControlOrMeta+z")
    assert playground.document == "f()"

    begin()
    playground.page.route("**/completions", lambda route: None)
    documents = []
    for _ in range(8):
        playground.keys.press("Control+ArrowRight")
        documents.append(playground.document)
    assert documents[3:] == ["f(g(a))", "f(g(a),)", "f(g(a), b)", "f(g(a), b)", "f(g(a), b);"]


def test_the_slider_starts_at_the_servers_setting_and_cuts_the_suggestion(playground):
    chances = {"return": 0.9, " spread": 0.5, "(values)": 0.5}
    script = [Token(text.encode(), None, Score(math.log(p))) for text, p in chances.items()]
    with serving(ScriptedEngine(*script), min_confidence=0.7) as server:
        playground.open(server.url)
        slider = playground.page.get_by_role("slider", name="Confidence")
        expect(slider).to_have_value("0.7")
        expect(playground.ghost).to_have_text("return")
        slider.fill("0")
        expect(playground.ghost).to_have_text("return spread(values)")
        slider.fill("0.95")
        expect(playground.ghost).to_have_count(0)
        playground.open(server.url)
        assert playground.text_of("#confidence-value") == "95%"
        expect(playground.ghost).to_have_count(0)


def test_the_slider_is_off_on_an_engine_that_gives_no_probabilities(playground):
    with serving(ScriptedEngine("x", logprobs=False)) as server:
        playground.open(server.url)
        expect(playground.page.get_by_role("slider")).to_be_disabled()
        assert playground.text_of("#confidence-value") == "not on this engine"


def test_three_quotes_are_three_in_a_file_of_no_known_language(playground, server):
    playground.open(server.url)
    playground.page.get_by_text("Your file", exact=True).click()
    playground.keys.type('"""Doc.""" (')
    assert playground.document == '"""Doc.""" ()'

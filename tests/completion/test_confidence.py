import asyncio
import logging
import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from copilot_proxy.completion.completer import Completer
from copilot_proxy.completion.request import Editor
from copilot_proxy.engines.base import Score, Token
from copilot_proxy.sessions.generation import Step
from tests.completion.choices import choice_for
from tests.completion.oracle import answer, request, settle
from tests.scripted import HANG, ScriptedEngine, serving


def tokens(script):
    """Tokens are split by bars. Each is certain, unless a chance follows an @."""
    pairs = (part.partition("@")[::2] for part in script.split("|"))
    return [Token(text.encode(), None, Score(math.log(float(p or 1)))) for text, p in pairs]


def suggest(buffer, written, min_confidence=0.5, reason="stop"):
    prefix, suffix = buffer.split("▮")
    choice = choice_for(prefix, min_confidence, suffix=suffix, editor=Editor(language="python"))
    shown = ""
    for step in [*(Step([token]) for token in written), Step([], reason)]:
        choice.add(step)
        assert choice.text.startswith(shown)
        shown = choice.text
        if choice.finish_reason:
            return shown
    raise AssertionError("the choice never finished")


@pytest.mark.parametrize(
    ("buffer", "script", "expected"),
    [
        ("x = ▮", "total|(|items|)", "total(items)"),
        ("x = ▮", "total|(|items@0.4|)", "total("),
        ("x = ▮", "total@0.4|(|items|)", ""),
        ("x = ▮", "self|.|get|_env@0.3|()", "self."),  # never inside a word
        ("x = ▮", "shallow|Ref@0.3|()", "shallow"),  # but after a sure part of a name
        ("x = ▮", "get|_|env@0.3|()", "get_"),
        ("x = ▮", "shallow@0.7|Ref@0.3|()", ""),
        ("x = ▮", "get|_env@0.3|()", ""),
        ("if ▮", "count| =|=@0.3| 0", "count "),  # nor inside an operator
        ("x = ▮", "a@0.9|,@0.2| b", ""),  # a crumb
        ("x = ▮", "first@0.7|,@0.9| second@0.75|)", "first,"),  # doubts add up
        ("x = ▮", "a_long_and_certain_name|(|maybe@0.7|)", "a_long_and_certain_name("),
        ("x = ▮", "it|(|maybe@0.7|)", "it(maybe)"),  # less is at stake
        ("def f(x):▮", "\n   | y@0.97| =| x|\n   @0.97| return| y", "\n    y = x\n    return y"),
        # What follows the cursor has no closer for a piece's own bracket or quote.
        ("xs = [▮]", "max|(|a|,| b|)@0.3|]", "max"),
        ("xs = [▮]", "max|(|a|)|,| b@0.3|]", "max(a),"),
        ("f(▮)", "name|=|'|big| dog@0.3|')", "name="),
        ("x = ▮ + 1", "size|(|a@0.3|)| +| 1", "size"),
        ("x = f()▮", "\n|y| =| 2", ""),  # the line is finished
        ("x = f()▮", ".|strip|()", ".strip()"),
        ("▮(a, b) = c", "import| os|\n|import| sys@0.1", "import os\n"),
        ("▮(a, b) = c", "import| os@0.1", ""),  # half a line cannot go before another
    ],
)
def test_a_suggestion_ends_where_the_model_is_no_longer_sure(buffer, script, expected):
    assert suggest(buffer, tokens(script)) == expected


def test_max_tokens_leaves_no_half_of_a_name():
    assert suggest("x = ▮", tokens("self|.|get"), reason="length") == "self."


PIECES = st.sampled_from(["ab", "c", "_d", " e", "(", ")", ", ", " =", "=", "\n", "\n    ", "é"])
WRITTEN = st.lists(st.tuples(PIECES, st.sampled_from([1, 1, 1, 0.95, 0.8, 0.3])), max_size=12)


@given(WRITTEN, st.floats(0.01, 1), st.floats(0.01, 1))
def test_more_confidence_only_shortens_and_never_splits_a_word(written, one, other):
    scored = [Token(text.encode(), None, Score(math.log(p))) for text, p in written]
    whole, longer, shorter = (suggest("x = ▮", scored, c) for c in (0, *sorted([one, other])))
    assert whole.startswith(longer)
    assert longer.startswith(shorter)
    assert not re.fullmatch(r"[^\W_]\w", whole[max(len(shorter) - 1, 0) : len(shorter) + 1])
    chance, length = 1.0, 0
    for text, p in written:
        chance, length = chance * (p if length < len(shorter) else 1), length + len(text)
    assert chance >= max(one, other) - 1e-9


DOUBTFUL, WHOLE, SURE = tokens("total|(|items@0.2|)"), "total(items)", "total("
BARE = {"prompt": "x = ", "suffix": "\n"}
COPILOT = BARE | {"extra": {"language": "python"}}


@pytest.fixture(scope="module")
def server():
    with serving(
        ScriptedEngine(*DOUBTFUL), disable_language="Markdown, txt", without="typed-through"
    ) as server:
        yield server


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (COPILOT, SURE),
        (BARE, WHOLE),
        ({"prompt": "x = "}, WHOLE),
        ({"prompt": "<fim_prefix>x = <fim_suffix>\n<fim_middle>"}, WHOLE),
        (BARE | {"min_confidence": 0.5}, SURE),
        ({"prompt": "x = ", "min_confidence": 0.5}, SURE),
        (COPILOT | {"min_confidence": 0}, WHOLE),
        (COPILOT | {"min_confidence": 0.001}, WHOLE),
        (COPILOT | {"n": 2}, WHOLE),
        (COPILOT | {"raw": True}, WHOLE),
        (COPILOT | {"logprobs": 0}, SURE),
        ({"segments": {"prefix": "x = "}}, SURE),
        ({"segments": {"prefix": "x = "}, "temperature": 0.8}, WHOLE),
        ({"segments": {"prefix": "x = "}, "min_confidence": 0}, WHOLE),
    ],
)
def test_only_editors_get_the_cut_unasked(server, body, expected):
    assert server.text(**body) == expected


def test_an_editor_id_and_infill_identify_an_editor(server):
    named = server.http.post("/v1/completions", json=BARE, headers={"X-Editor-Id": "a"})
    infill = server.http.post("/infill", json={"input_prefix": "x = ", "input_suffix": ""})
    assert named.json()["choices"][0]["text"] == infill.json()["content"] == SURE


@pytest.mark.parametrize("value", [-0.1, 1.1, "0.5", True])
def test_a_confidence_that_is_no_chance_is_refused(server, value):
    reply = server.post(**COPILOT, min_confidence=value)
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, "min_confidence")


@pytest.mark.parametrize(
    ("buffer", "extra", "is_quiet"),
    [
        ("x = ▮value", {}, True),
        ("▮value = 1", {}, True),
        ("x = ▮ + value", {}, False),
        ("x = [\n▮'one',", {}, True),
        ("So $\\alpha▮$", {"language": "latex"}, False),
        ("int x = 1;▮", {"language": "c"}, True),
        ("for (int x = 1;▮", {"language": "c"}, False),
        ("// one; ▮", {"language": "c"}, False),
        ("Mend ▮", {"language": "scminput"}, True),
        ("Mend ▮", {"context": ["Path: .git\\COMMIT_EDITMSG"]}, True),
        ("Some ▮", {"language": "markdown"}, True),
        ("Some ▮", {"context": ["Path: notes.TXT"]}, True),
    ],
)
def test_it_is_quiet_where_nobody_wants_help_unless_asked(server, buffer, extra, is_quiet):
    prompt, suffix = buffer.split("▮")
    assert (server.text(prompt=prompt, suffix=suffix, extra=extra) == "") == is_quiet
    assert server.text(prompt=prompt, suffix=suffix, extra=extra, min_confidence=0)
    assert server.text(prompt=prompt, suffix=suffix)


@pytest.mark.parametrize("rest", ["# why", "\t// why", "'one',", "[1],", "$name"])
def test_it_never_takes_the_tab_that_is_meant_to_indent(rest):
    with serving(ScriptedEngine(*tokens(f"total|{rest.strip()}|\n"))) as server:
        body = COPILOT | {"prompt": "if x:\n  ", "suffix": rest}
        assert (server.text(**body), server.text(**body, min_confidence=0)) == ("", "total")


def test_the_settings_give_the_default_and_commit_messages():
    with serving(ScriptedEngine(*DOUBTFUL), min_confidence=0, commit_messages=True) as server:
        assert server.text(**BARE, extra={"language": "gitcommit"}) == WHOLE


def test_an_engine_without_probabilities_says_so_once_and_cuts_nothing(caplog):
    engine = ScriptedEngine("a", logprobs=False, alternatives=False)
    with caplog.at_level(logging.WARNING), serving(engine) as server:
        assert server.text(**COPILOT) == server.text(**BARE, min_confidence=0.9) == "a"
    assert sum("no probabilities" in message for message in caplog.messages) == 1


async def ghost(completer, typed, min_confidence=0.5):
    return (await answer(completer, request("x = " + typed, min_confidence=min_confidence))).text


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("rival", "suffix", "expected"),
    [(b" two", "", "await "), (b"()", "", "await"), (b" two", " + 1", "await")],
)
async def test_a_space_that_is_certain_comes_without_its_doubtful_word(rival, suffix, expected):
    engine = ScriptedEngine(words=[b" one", rival])
    chances = {257: math.log(0.4), 258: math.log(0.4)}
    engine.script = [*tokens("await"), Token(b" one", 257, Score(chances[257], chances)), "\n"]
    reply = await answer(Completer(engine), request("x = ", suffix=suffix, min_confidence=0.6))
    assert reply.text == expected


@pytest.mark.anyio
async def test_a_ghost_text_that_is_passed_over_shrinks_to_its_surest_part():
    completer = Completer(ScriptedEngine(*tokens("raises|(|Key@0.9|,| a@0.87|)")))
    assert [await ghost(completer, typed) for typed in ("", "", "r", "ra")] == [
        *("raises(Key, a)", "raises(Key, a)"),
        *("aises(", "ises("),
    ]


@pytest.mark.anyio
async def test_a_suggestion_that_was_undone_twice_comes_only_by_hand():
    completer = Completer(ScriptedEngine(*tokens("load|(|'blue'|)")))
    for _ in range(3):  # typed through and rubbed out, which is no undo
        for typed in "", "l":
            assert typed + await ghost(completer, typed) == "load('blue')"
    for _ in range(2):
        assert await ghost(completer, "") == "load('blue')"
        await ghost(completer, "load('blue')")
    assert await ghost(completer, "") == ""
    assert await ghost(completer, "", min_confidence=0) == "load('blue')"


@pytest.mark.anyio
async def test_a_ghost_text_keeps_its_end_and_the_next_piece_is_ready_after_a_tab():
    engine = ScriptedEngine(*tokens("a_long_name|(|maybe@0.7|,| more|)|;@0.1|\n|x"))
    completer = Completer(engine)
    for length in range(12):
        assert await ghost(completer, "a_long_name("[:length]) == "a_long_name("[length:]
        await settle()
        assert (engine.num_steps, engine.closed.is_set()) == (7, True)
    assert await ghost(completer, "a_long_name(") == "maybe, more)"
    assert len(engine.jobs) == 1


@pytest.mark.anyio
@pytest.mark.parametrize(("typed", "expected"), [("", ""), ("r", ""), ("res", "ult + 1")])
async def test_typed_letters_rule_out_a_tokens_rivals(typed, expected):
    engine = ScriptedEngine(words=[b"result", b"return", b"value"])
    result, return_, value = range(257, 260)
    chances = {result: math.log(0.3), return_: math.log(0.35), value: math.log(0.3)}
    engine.script = [Token(b"result", result, Score(chances[result], chances))]
    completer = Completer(engine)
    await ghost(completer, "")
    engine.script = [" + 1"]
    assert await ghost(completer, typed) == expected


@pytest.mark.anyio
async def test_after_a_hang_up_the_next_key_gets_what_is_sure_so_far():
    engine = ScriptedEngine(*tokens("total|(|it"), HANG)
    completer = Completer(engine)
    late = asyncio.ensure_future(ghost(completer, ""))
    await settle()
    late.cancel()
    await settle()
    assert await ghost(completer, "t") == "otal("
    assert len(engine.jobs) == 1
    await completer.close()

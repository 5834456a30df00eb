"""Golden cases that look like the editor: ▮ is the cursor."""

import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from copilot_proxy.completion.request import Editor
from copilot_proxy.engines.base import Token
from copilot_proxy.sessions.generation import Step
from tests.completion.choices import choice_for

CASES = [
    pytest.param(file.stem, case, id=f"{file.stem}: {case['why']}")
    for file in sorted(Path(__file__).with_name("cases").glob("*.toml"))
    for case in tomllib.loads(file.read_text("utf-8"))["case"]
]
HARD_PLACES = [
    pytest.param(case, id=f"{case['language']}: {case['why']}")
    for case in tomllib.loads(Path(__file__).with_name("hard_places.toml").read_text("utf-8"))[
        "case"
    ]
]


def suggest(buffer, chunks, **editor):
    return finish(buffer, chunks, **editor).text


def finish(buffer, chunks, may_replace=False, **editor):
    """The choice, once it is checked that nothing shown was ever taken back."""
    prefix, suffix = buffer.split("▮")
    choice = choice_for(prefix, suffix=suffix, editor=Editor(**editor), may_replace=may_replace)
    shown = ""
    for chunk in [*chunks, None]:
        choice.add(Step([], "stop") if chunk is None else Step([Token(chunk.encode())]))
        assert choice.text.startswith(shown)
        shown = choice.text
        if choice.finish_reason:
            return choice
    raise AssertionError("the choice never finished")


@pytest.mark.parametrize(("language", "case"), CASES)
def test_case(language, case):
    buffer, text = case["buffer"], case["model_says"]
    for named in language, "":
        for chunks in [text], list(text):
            suggestion = suggest(buffer, chunks, language=named)
            assert buffer.replace("▮", suggestion + "▮") == case["user_sees"]
    in_crlf = suggest(buffer.replace("\n", "\r\n"), list(text), language=language)
    assert in_crlf == suggestion.replace("\n", "\r\n")


@pytest.mark.parametrize("case", HARD_PLACES)
def test_hard_place(case):
    text = case["model_says"]
    for line_end, chunks in ("\n", [text]), ("\r\n", list(text)):
        got = suggest(case["buffer"].replace("\n", line_end), chunks, language=case["language"])
        assert got == case["suggestion"].replace("\n", line_end)


@pytest.mark.parametrize(
    ("buffer", "model_says", "user_sees"),
    [
        ("f(▮)\n", "a, b);\ng();", "f(a, b);▮\n"),
        ("f(g(▮))\n", "a), h(b));\n", "f(g(a), h(b));▮\n"),
        ("f(`${g(▮)}`);\n", "a)} é`, b);\n", "f(`${g(a)} é`, b);▮\n"),
        ("if (▮)\n", "a) {\n  b();\n}\nc();", "if (a) {\n  b();\n}▮\n"),
        ("f(▮)\r\n", "() => {\n  a();\n});\nb();", "f(() => {\r\n  a();\r\n});▮\r\n"),
        # Nothing is gained, the model leaves out a closer, or the user's own code follows.
        ("f(▮);\n", "a);\n", "f(a▮);\n"),
        ("f(▮);\n", "a).b\n", "f(a▮);\n"),
        ("f(▮).then(g)\n", "a).catch(h).then(g);\n", "f(a▮).then(g)\n"),
    ],
)
def test_an_editor_with_a_range_gets_what_lies_past_its_closers(buffer, model_says, user_sees):
    prefix, suffix = buffer.split("▮")
    for chunks in [model_says], list(model_says):
        choice = finish(buffer, chunks, may_replace=True, language="javascript")
        assert f"{prefix}{choice.text}▮{suffix[choice.num_replaced :]}" == user_sees


@pytest.mark.parametrize(
    ("language", "buffer", "begun"),
    [
        ("python", "def f():\n    ▮\n", "a = g(1)\n    b = h(a"),
        ("html", "<ul>\n  ▮\n</ul>\n", "<li>\n    <b>one</b>"),
        ("javascript", "f(▮);\n", "() => {\n  g(a);\n  h(b"),
    ],
)
def test_a_block_is_sent_while_it_is_written(language, buffer, begun):
    prefix, suffix = buffer.split("▮")
    choice = choice_for(prefix, suffix=suffix, editor=Editor(language=language))
    choice.add(Step([Token(begun.encode())]))
    assert (choice.text, choice.finish_reason) == (begun, None)


WORDS = [
    *"()[]{}\"'`;:,\\#x ",
    "\n",
    "\n",
    "\n  ",
    "\n    ",
    '"""',
    "//",
    "/*",
    "*/",
    "else",
    "end",
    "<a>",
    "</a>",
    "```",
    "@a",
    "///",
    "#if",
    "#endif",
    "as $$",
    "$$",
]
FRAGMENTS = st.lists(st.sampled_from(WORDS), max_size=14).map("".join)
OPTIONS = st.fixed_dictionaries(
    {
        "language": st.sampled_from(["python", "c", "js", "sh", "html", "md", "sql", "dart", ""]),
        "ends_blocks": st.booleans(),
        "may_replace": st.booleans(),
    }
)


@settings(max_examples=1000)
@given(FRAGMENTS, FRAGMENTS, FRAGMENTS, OPTIONS)
def test_streaming_never_changes_a_suggestion(prefix, suffix, text, options):
    whole, streamed = (finish(f"{prefix}▮{suffix}", c, **options) for c in ([text], list(text)))
    assert (streamed.text, streamed.num_replaced) == (whole.text, whole.num_replaced)
    assert text.startswith(whole.text.removesuffix("\n"))
    assert whole.num_replaced <= len(suffix.partition("\n")[0]) * options["may_replace"]

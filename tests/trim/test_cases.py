"""Golden cases that look like the editor: ▮ is the cursor."""

import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from copilot_proxy.completion.generation import Step
from copilot_proxy.completion.request import Editor
from copilot_proxy.engines.base import Token
from tests.completion.choices import choice_for

CASES = [
    pytest.param(file.stem, case, id=f"{file.stem}: {case['why']}")
    for file in sorted(Path(__file__).with_name("cases").glob("*.toml"))
    for case in tomllib.loads(file.read_text("utf-8"))["case"]
]


def suggest(buffer, chunks, **editor):
    """The suggestion, once it is checked that nothing shown was ever taken back."""
    prefix, suffix = buffer.split("▮")
    choice, shown = choice_for(prefix, suffix=suffix, editor=Editor(**editor)), ""
    for chunk in [*chunks, None]:
        choice.add(Step([], "stop") if chunk is None else Step([Token(chunk.encode())]))
        assert choice.text.startswith(shown)
        shown = choice.text
        if choice.finish_reason:
            return shown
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
]
FRAGMENTS = st.lists(st.sampled_from(WORDS), max_size=14).map("".join)


@settings(max_examples=1500)
@given(FRAGMENTS, FRAGMENTS, FRAGMENTS, st.sampled_from(["python", "c", "js", "sh"]), st.booleans())
def test_streaming_never_changes_a_suggestion(prefix, suffix, text, language, ends_blocks):
    buffer, editor = f"{prefix}▮{suffix}", {"language": language, "ends_blocks": ends_blocks}
    whole = suggest(buffer, [text], **editor)
    assert suggest(buffer, list(text), **editor) == whole
    assert text.startswith(whole.removesuffix("\n"))

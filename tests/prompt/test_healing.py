from dataclasses import replace

import pytest

from copilot_proxy.prompt.healing import num_to_back_up
from tests.scripted import ScriptedEngine, serving


@pytest.mark.parametrize(
    ("text", "typed"),
    [
        ("import matplotlib.pyp", "pyp"),
        ("x = isinsta", " isinsta"),
        ("if x:\n    ", "\n    "),
        ("x = 1\n", "\n"),
        ("x = ", " "),
        ("print(f(x))", "))"),
        ("s = 'Größ", "Größ"),
        ("", ""),
    ],
)
def test_the_last_pre_token_is_backed_over(smollm2_tokenizer, text, typed):
    ids = smollm2_tokenizer.encode(text)
    count = num_to_back_up(text, ids, smollm2_tokenizer)
    assert smollm2_tokenizer.decode(ids[len(ids) - count :]) == typed.encode()


@pytest.mark.parametrize("line", ["def add(a, b):", "fn square(n: i64) -> i64 {"])
def test_an_indent_is_not_doubled(embedded_server, line):
    assert embedded_server.text(prompt=f"{line}\n    ", suffix="\n")[0].isalpha()


def test_typed_text_is_no_stop_and_costs_nothing():
    engine = ScriptedEngine("a", "b", "c")
    with serving(engine) as server:
        reply = server.complete(prompt="x\n  ", stop="\n", max_tokens=2)
    assert (engine.prompt_seen(), engine.jobs[0].forced_start) == ("x", b"\n  ")
    assert (reply["choices"][0]["text"], engine.jobs[0].stops) == ("ab", ())
    assert (reply["usage"]["prompt_tokens"], reply["usage"]["completion_tokens"]) == (4, 2)


@pytest.mark.parametrize(
    "option", [{"raw": True}, {"echo": True}, {"logprobs": 0}, {"prompt": list(b"x py")}]
)
def test_some_requests_get_the_model_untouched(option):
    engine = ScriptedEngine("a)\r\n", "b")
    with serving(engine) as server:
        assert server.text(**{"prompt": "x py", "suffix": ""} | option).endswith("a)\r\nb")
    assert (engine.prompt_seen(), engine.jobs[0].forced_start) == ("x py", b"")


def test_an_unconstrained_engine_that_agrees_is_kept_to_its_limit():
    engine = ScriptedEngine(" p", "yplot", " as", " plt", forced_start=False)
    with serving(engine) as server:
        [choice] = server.complete(prompt="x py", max_tokens=2)["choices"]
    assert (choice["text"], choice["finish_reason"]) == ("plot as", "length")
    assert (len(engine.jobs), engine.prompt_seen()) == (1, "x")


@pytest.mark.parametrize("script", [[" p", "d"], [" p"]])
def test_one_that_disagrees_or_ends_is_asked_again_as_typed(script):
    engine = ScriptedEngine(*script, forced_start=False)
    with serving(engine) as server:
        assert server.text(prompt="x py") == "".join(script)
    first, second = engine.jobs
    assert second == replace(first, prompt_ids=tuple(b"x py"), max_new_tokens=24)

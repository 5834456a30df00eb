"""An option of another server's is honoured or refused by name, and never ignored."""

import pytest

from copilot_proxy.api.dialects.lacking import NEUTRAL_VALUES
from tests.scripted import ScriptedEngine, serving

DIALECTS = {
    "openai": ("/v1/completions", lambda options: {"prompt": "x"} | options),
    "ollama": ("/v1/completions", lambda options: {"prompt": "x", "options": options}),
    "tabby": ("/v1/completions", lambda options: {"segments": {"prefix": "x"}} | options),
    "infill": ("/infill", lambda options: {"input_prefix": "x", "input_suffix": ""} | options),
}
IN_USE = {
    "repeat_penalty": 1.1,
    "repetition_penalty": 1.1,
    "min_p": 0.05,
    "grammar": "root ::= 'a'",
    "guided_regex": "a+",
    "json_schema": {},  # any JSON at all
    "response_format": {"type": "json_object"},
    "structured_outputs": {"regex": "a+"},
    "stop_token_ids": [5],
    "include_stop_str_in_output": True,
    "skip_special_tokens": False,
    "prompt_logprobs": 0,  # the prompt's own tokens, with no alternatives
}


@pytest.fixture(scope="module")
def server():
    with serving(ScriptedEngine(*"abcd")) as server:
        yield server


@pytest.fixture(params=DIALECTS)
def ask(request, server):
    path, body = DIALECTS[request.param]
    return lambda **options: server.http.post(path, json=body(options))


def test_an_option_in_use_is_refused_by_name(ask):
    for name, value in IN_USE.items():
        reply = ask(**{name: value})
        assert (reply.status_code, reply.json()["error"]["param"]) == (400, name)


def test_options_that_do_nothing_are_accepted(ask):
    assert ask(**NEUTRAL_VALUES, user="me", cache_prompt=True, mirostat_tau=5).is_success


@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens", "n_predict"])
def test_each_name_for_the_length_is_honoured(ask, name):
    assert '"ab"' in ask(**{name: 2}).text


def test_of_two_lengths_the_shorter_holds(server):
    assert server.text(prompt="x", max_tokens=3, n_predict=-1) == "abc"

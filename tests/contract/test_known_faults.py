"""Kinds of fault that users of other completion servers have reported."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers import eventually


def test_a_stop_string_that_spans_tokens_never_shows(server):
    request = {"prompt": "n = [1, 2, 3, 4,", "stop": ["7, 8"]}
    reply = server.complete(**request)
    [choice] = reply["choices"]
    assert (choice["text"], choice["finish_reason"]) == (" 5, 6, ", "stop")
    assert reply["usage"]["completion_tokens"] == 7
    assert server.streamed_text(**request) == " 5, 6, "


def test_characters_stay_whole(server):
    prompt = 's = "🦊龘🦊龘🦊龘🦊龘'
    text = server.streamed_text(prompt=prompt, max_tokens=13)
    assert text.startswith("🦊龘")
    assert "\ufffd" not in text
    assert text == server.text(prompt=prompt, max_tokens=13)


def test_random_bytes_are_still_valid_json(server):
    text = server.streamed_text(prompt='s = "🦊龘🦊龘', temperature=2, max_tokens=60, seed=1)
    assert text.encode()
    assert server.http.get("/health").is_success


def test_a_long_indent_is_kept(server):
    line = " " * 64 + "x = 1\n"
    assert server.text(prompt=line * 5 + line[:-2], max_tokens=8).startswith("1\n" + line[:65])


def test_a_leading_space_is_neither_lost_nor_added(server):
    assert server.text(prompt="import numpy as", max_tokens=1) == " np"
    assert server.text(prompt="import pandas as pd\nimport num", max_tokens=1) == "py"


def test_null_means_the_default(server):
    fields = "max_tokens stop n suffix top_p top_k best_of seed echo logprobs logit_bias stream"
    reply = server.complete(prompt="n = [1, 2, 3,", **dict.fromkeys(fields.split()))
    assert reply["usage"]["completion_tokens"] == 16


@pytest.mark.parametrize("prompt", ["", [""]])
def test_an_empty_prompt_is_continued(server, prompt):
    assert server.complete(prompt=prompt, max_tokens=2)["usage"]["prompt_tokens"] == 1


def test_a_seed_repeats(server):
    first, again, other = (
        server.text(prompt="# TODO:", temperature=1, seed=seed) for seed in (11, 11, 12)
    )
    assert first == again != other


def test_an_overlong_prompt_loses_its_top(server):
    context = server.http.get("/v1/models").json()["data"][0]["context_length"]
    prompt = "v = 1\n" * context + "n = [1, 2, 3, 4,"
    response = server.post(prompt=prompt, max_tokens=2)
    assert response.json()["choices"][0]["text"] == " 5"
    assert 0.9 * context < response.json()["usage"]["prompt_tokens"] <= context - 2
    assert prompt[int(response.headers["X-Prompt-Truncated"]) - 1] == "\n"


def test_a_cached_prompt_leaves_nothing_stale(server):
    cold = server.text(prompt="def mean(xs):\n", max_tokens=8)
    server.text(prompt="def mean(a, b, c):\n    print('unrelated')\n", max_tokens=8)
    assert server.text(prompt="def mean(xs):\n", max_tokens=8) == cold


def test_a_stream_and_another_client_both_finish(server):
    with ThreadPoolExecutor() as pool:
        stream = pool.submit(server.events, prompt="n = [1, 2, 3, 4,", max_tokens=48)
        other = server.complete(prompt="import", max_tokens=8)
    assert other["usage"]["completion_tokens"] == 8
    assert stream.result()[-1]["choices"][0]["finish_reason"] == "length"


def test_a_typed_end_token_is_plain_text(server):
    def count(word):
        reply = server.complete(prompt=f'END = "{word}"\nprint(', suffix=")", max_tokens=1)
        return reply["usage"]["prompt_tokens"]

    assert count("<|endoftext|>") >= count("x") + 3


def test_a_plain_prompt_repeats_until_its_limit(server):
    reply = server.complete(prompt="log(1)\n" * 4, max_tokens=40)
    assert reply["choices"][0]["finish_reason"] == "length"
    assert reply["usage"]["completion_tokens"] == 40


@pytest.mark.parametrize("text", ["a\x00b", "\ud83d", "\U0010ffff\uffff", "\x04\x06\x1b"])
def test_odd_characters_reach_no_native_fault(server, text):
    assert server.complete(prompt=f"x = '{text}", stop=[text], max_tokens=1)["choices"]


def test_no_code_or_credential_is_logged(server):
    headers = {"Authorization": "Bearer secret-key"}
    served, refused = (
        server.http.post("/v1/completions?key=secret", content=json.dumps(body), headers=headers)
        for body in ({"prompt": "secret_code", "max_tokens": 1}, {"prompt": "secret_code", "n": 0})
    )
    assert (served.status_code, refused.status_code) == (200, 400)
    # A request is logged after its reply, and a log with no line for it would prove nothing.
    eventually(lambda: all(r.headers["X-Request-Id"] in server.log for r in (served, refused)))
    assert "secret" not in server.log

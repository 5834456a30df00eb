import math

import pytest

COUNTING = "n = [1, 2, 3, 4,"


def texts(reply):
    assert [choice["index"] for choice in reply["choices"]] == list(range(len(reply["choices"])))
    return [choice["text"] for choice in reply["choices"]]


def test_every_form_of_prompt(server, smollm2_tokenizer):
    prompts = [COUNTING, "import numpy as"]
    ids = [smollm2_tokenizer.encode(prompt) for prompt in prompts]
    assert texts(server.complete(prompt=ids[1], max_tokens=1)) == [" np"]
    for listed in prompts, ids:
        reply = server.complete(prompt=listed, n=2, max_tokens=1)
        assert texts(reply) == [" ", " ", " np", " np"]
        assert reply["usage"]["prompt_tokens"] == sum(map(len, ids))
        assert reply["usage"]["completion_tokens"] == 4


def test_more_choices_than_slots_differ_and_all_finish(server):
    events = server.events(prompt="# A", n=7, temperature=1, seed=5, max_tokens=6)
    choices = [event["choices"][0] for event in events]
    assert sorted(c["index"] for c in choices if c["finish_reason"]) == list(range(7))
    assert len({"".join(c["text"] for c in choices if c["index"] == i) for i in range(7)}) > 4


@pytest.mark.parametrize("narrow", [{"top_k": 1}, {"top_p": 0}, {"top_p": 1e-9}])
def test_the_narrowest_sampling_is_greedy(server, narrow):
    assert server.text(prompt=COUNTING, temperature=2, max_tokens=4, **narrow) == " 5, "


def test_zero_tokens_only_echoes(server):
    reply = server.complete(prompt=COUNTING, echo=True, max_tokens=0)
    assert (texts(reply), reply["usage"]["completion_tokens"]) == ([COUNTING], 0)


@pytest.mark.parametrize(
    ("field", "body"),
    [
        ("prompt", {"prompt": [10**6]}),
        ("prompt", {"prompt": [-1]}),
        ("prompt", {"prompt": [2**70]}),
        ("prompt", {"prompt": [5] * 10_000}),
        ("logit_bias", {"prompt": "x", "logit_bias": {"999999": 1}}),
    ],
)
def test_ids_that_the_model_lacks_are_refused(server, field, body):
    response = server.post(stream=True, **body)
    assert (response.status_code, response.json()["error"]["param"]) == (400, field)


def test_a_bias_forces_or_bans_a_token(full_server, smollm2_tokenizer):
    [np_id], [pd_id] = smollm2_tokenizer.encode(" np"), smollm2_tokenizer.encode(" pd")
    ask = {"prompt": "import numpy as", "max_tokens": 2}
    assert full_server.text(logit_bias={pd_id: 100}, **ask) == " pd pd"
    assert " np" not in full_server.text(logit_bias={np_id: -100}, **ask)


def test_an_end_token_stops_and_is_not_counted(full_server):
    reply = full_server.complete(prompt="x", logit_bias={0: 100})
    assert (texts(reply), reply["choices"][0]["finish_reason"]) == ([""], "stop")
    assert reply["usage"]["completion_tokens"] == 0


@pytest.mark.parametrize("penalty", ["presence_penalty", "frequency_penalty"])
def test_penalties_change_a_repetitive_text(full_server, penalty):
    ask = {"prompt": "The cat sat. The", "max_tokens": 24}
    assert full_server.text(**ask) != full_server.text(**ask, **{penalty: 2})


def test_logprobs_cover_prompt_and_answer_and_point_into_the_text(scoring_server):
    ask = {"prompt": "é = [1, 2,", "echo": True, "logprobs": 3, "max_tokens": 5}
    reply = scoring_server.complete(**ask)
    [choice] = reply["choices"]
    scores = choice["logprobs"]
    assert len(scores["tokens"]) == reply["usage"]["total_tokens"]
    assert (scores["token_logprobs"][0], scores["top_logprobs"][0]) == (None, None)
    rows = zip(*(scores[key] for key in scores), strict=True)
    for token, logprob, top, offset in list(rows)[1:]:
        assert choice["text"].startswith(token, offset)
        assert top[token] == logprob
        assert len(top) in (3, 4)
        assert sum(map(math.exp, top.values())) <= 1.001
    parts = [event["choices"][0]["logprobs"] for event in scoring_server.events(**ask)]
    for key in "tokens", "text_offset":
        assert [value for part in parts for value in part[key]] == scores[key]


def test_a_scored_prompt_is_never_cut(scoring_server):
    response = scoring_server.post(prompt="x = 1\n" * 4000, echo=True, logprobs=0, max_tokens=0)
    assert (response.status_code, response.json()["error"]["param"]) == (400, "prompt")


def test_an_echoed_control_token_is_in_the_text(scoring_server, smollm2_tokenizer):
    text = "a<|endoftext|>b"
    ask = {"prompt": smollm2_tokenizer.encode_with_controls(text), "max_tokens": 0}
    [choice] = scoring_server.complete(**ask, echo=True, logprobs=0)["choices"]
    assert choice["text"] == "".join(choice["logprobs"]["tokens"]) == text
    assert choice["logprobs"]["text_offset"] == [0, 1, len(text) - 1]


def test_the_one_token_after_a_scored_prompt_is_listed_even_if_it_is_the_end(scoring_server):
    ask = {"prompt": "x", "echo": True, "logprobs": 1, "max_tokens": 1, "logit_bias": {0: 100}}
    [choice] = scoring_server.complete(**ask)["choices"]
    assert (choice["text"], choice["logprobs"]["tokens"]) == ("x", ["x", "<|endoftext|>"])


def test_best_of_returns_the_likeliest_and_counts_them_all(full_server):
    ask = {"prompt": "# A", "temperature": 1, "seed": 3, "max_tokens": 3, "top_k": 5}
    candidates = full_server.complete(n=3, logprobs=0, **ask)
    best = max(candidates["choices"], key=lambda c: sum(c["logprobs"]["token_logprobs"]))
    reply = full_server.complete(best_of=3, raw=True, **ask)
    assert (texts(reply), reply["choices"][0]["logprobs"]) == ([best["text"]], None)
    assert reply["usage"]["completion_tokens"] == 9


def test_cached_tokens_are_reported(full_server):
    prompt = "".join(f"cached_{number} = {number}\n" for number in range(12))
    cold, warm = (full_server.complete(prompt=prompt + end, max_tokens=1, n=2) for end in "ab")
    assert cold["usage"]["prompt_tokens_details"]["cached_tokens"] <= 1
    cached = warm["usage"]["prompt_tokens_details"]["cached_tokens"]
    assert warm["usage"]["prompt_tokens"] - 3 <= cached < warm["usage"]["prompt_tokens"]

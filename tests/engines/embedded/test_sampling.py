from collections import Counter

import numpy as np
import pytest

from copilot_proxy.engines.base import Sampling
from copilot_proxy.engines.embedded.sampling import Sampler, SpellingSearch, log_softmax, score
from copilot_proxy.errors import EngineFailure

LOGITS = np.log(np.array([0.1, 0.5, 0.15, 0.25], np.float32)) + 7


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, [0.1, 0.5, 0.15, 0.25]),
        ({"temperature": 0.5}, [0.01, 0.25, 0.0225, 0.0625]),
        ({"temperature": 1e-4}, [0, 1, 0, 0]),
        ({"temperature": 1e-300}, [0, 1, 0, 0]),
        ({"top_k": 2}, [0, 0.5, 0, 0.25]),
        ({"top_k": 99}, [0.1, 0.5, 0.15, 0.25]),
        ({"top_p": 0.8}, [0, 0.5, 0.15, 0.25]),
        ({"top_k": 3, "top_p": 0.8}, [0, 0.5, 0, 0.25]),
        ({"logit_bias": {1: -100.0, 0: np.log(2)}}, [0.2, 0, 0.15, 0.25]),
    ],
)
def test_tokens_are_drawn_in_proportion(options, weights):
    sampler = Sampler(Sampling(**{"temperature": 1, "seed": 0} | options))
    counts = Counter(sampler.pick(LOGITS) for _ in range(3000))
    assert set(counts) == set(np.flatnonzero(weights))
    shares = [counts[id_] / 3000 for id_ in range(4)]
    assert shares == pytest.approx(np.array(weights) / sum(weights), abs=0.03)


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"presence_penalty": 1.0}, [1, 3, 1, 1]), ({"frequency_penalty": 1.0}, [1, 3, 1, 2])],
)
def test_penalties_follow_openais_formula(options, expected):
    sampler, picked = Sampler(Sampling(**options)), []
    for _ in expected:
        picked.append(sampler.pick(LOGITS))
        sampler.penalise(picked[-1])
    assert picked == expected


def test_scores_are_the_models_own():
    result = score(log_softmax(LOGITS), 0, 2)
    assert result.logprob == pytest.approx(np.log(0.1), abs=1e-5)
    assert list(result.alternatives) == [1, 3]
    assert len(score(log_softmax(LOGITS), 0, 20).alternatives) == 4


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_broken_logits_are_a_failure_and_not_a_token(value):
    with pytest.raises(EngineFailure):
        Sampler(Sampling()).pick(np.array([0, value], np.float32))


def spell(tokenizer, text, chances):
    """`chances` has the next tokens after each start. Returns the spelling and its score."""
    search, path, asked = SpellingSearch(text, tokenizer, 8), (), []
    while path is not None:
        asked.append(tokenizer.decode(path))
        logprobs = np.full(len(tokenizer.pieces), -30, np.float32)
        for piece, chance in chances.get(asked[-1], {}).items():
            logprobs[tokenizer.pieces.index(piece)] = np.log(chance)
        path = search.extend(logprobs)
    path, last_id, last = search.choose(Sampler(Sampling()), 2)
    return [tokenizer.pieces[id_] for id_ in (*path, last_id)], np.exp(last.logprob), asked


def test_a_likely_start_that_leads_nowhere_is_taken_back(smollm2_tokenizer):
    chances = {b"": {b" timest": 0.9, b" timestamp": 0.01}, b" timest": {b"amps": 0.001}}
    spelling, chance, asked = spell(smollm2_tokenizer, b" timestamp", chances)
    assert (spelling, asked) == ([b" timestamp"], [b"", b" timest"])
    assert chance == pytest.approx(0.01 / (0.01 + 0.0009), rel=1e-3)


def test_a_start_that_the_text_would_not_be_given_can_still_win(smollm2_tokenizer):
    chances = {b"": {b" timest": 0.9, b" timestamp": 0.05}, b" timest": {b"amps": 0.9}}
    assert spell(smollm2_tokenizer, b" timestamp", chances)[0] == [b" timest", b"amps"]


def test_no_pass_is_spent_on_tokens_that_the_model_has_never_seen_together(smollm2_tokenizer):
    spelling, _, asked = spell(smollm2_tokenizer, b" t", {b"": {b" ": 0.9, b" the": 0.01}})
    assert (spelling, asked) == ([b" the"], [b""])


def test_a_start_counts_for_all_that_can_follow_it(smollm2_tokenizer):
    chances = {b"": {b"\n   ": 0.6, b"\n       ": 0.3}, b"\n   ": {b" if": 0.4, b" x": 0.3}}
    assert spell(smollm2_tokenizer, b"\n    ", chances)[0] == [b"\n   ", b" if"]

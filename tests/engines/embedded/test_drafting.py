"""Drafts save passes and never change the text, on a real (random) model."""

import numpy as np
import pytest

from copilot_proxy.engines.base import Finish, Sampling
from copilot_proxy.engines.counts import LONGEST_MATCH, Corpus, Counts
from copilot_proxy.engines.embedded.drafting import Guess, find_guess
from copilot_proxy.engines.embedded.llama import LlamaModel
from copilot_proxy.engines.embedded.speed import PassTimes
from tests.engines.embedded.loop import CONTEXT, Loop, prompt_of, tokens

CHEAP, PROMPT = 0.02, prompt_of(12)


@pytest.fixture(scope="module")
def weights(tiny_gguf):
    return LlamaModel(tiny_gguf, use_gpu=False)


def ids_of(events):
    return [token.id for token in tokens(events)]


def corpus(*ids):
    return Corpus(np.array(ids), np.array(ids), 1)


def counts_of(loop, ids):
    """Its weight is too small to sway the model."""
    return Counts(Corpus.of(ids, loop.model.tokenizer, 1e-20), ())


@pytest.mark.parametrize(
    ("text", "other", "expected"),
    [
        ((1, 2, 3, 9, 2, 4, 1, 2), (), ([3, 9, 2, 4, 1, 2], 2)),
        ((2, 3, 2, 4, 2), (), ([4, 2], 1)),
        ((2, 3, 1, 2), (1, 2, 7), ([7], 2)),
        ((5, 1, 2), (2, 7, 5, 1), ([7, 5, 1], 1)),
        ((1, 2), (1, 2), ([], 0)),
    ],
)
def test_the_guess_follows_the_longest_and_then_the_latest_match(text, other, expected):
    guess = find_guess(corpus(*text), [corpus(*other)])
    assert (guess.token_ids.tolist(), guess.match_length) == expected


@pytest.mark.parametrize(
    "sampling", [Sampling(), Sampling(temperature=1, seed=3), Sampling(frequency_penalty=1)]
)
@pytest.mark.parametrize("wrong_at", [0, 1, 7, 30])
def test_a_draft_saves_passes_and_changes_no_token(weights, sampling, wrong_at):
    expected = ids_of(Loop(weights).complete(PROMPT, 30, sampling=sampling))
    loop = Loop(weights, token_cost=CHEAP)
    counts = counts_of(loop, [*PROMPT, *expected[:wrong_at], 255, *expected[wrong_at + 1 :]])
    events = loop.complete(PROMPT, 30, sampling=sampling, counts=counts)
    assert (ids_of(events), events[-1]) == (expected, Finish("length"))
    assert len(loop.batches) < 20
    loop.assert_is_as_if_cold(PROMPT, tokens(events))


def test_a_forced_start_that_the_prompt_holds_is_spelled_in_one_pass(weights):
    plain, drafting = Loop(weights), Loop(weights, token_cost=CHEAP)
    prompt = plain.model.tokenizer.encode("=#~#~#~ =")
    answers = [loop.complete(prompt, 1, forced_start=b"#~#~#") for loop in (plain, drafting)]
    assert ids_of(answers[0]) == ids_of(answers[1])
    assert len(drafting.batches) <= len(plain.batches) - 3


def test_a_draft_passes_neither_the_context_nor_the_limit(weights):
    loop = Loop(weights, token_cost=CHEAP)
    loop.complete([1, 2] * 190, 0)
    assert len(ids_of(loop.complete([1, 2] * 194, 1))) == 1
    assert loop.batches[-1] == [8]
    assert len(ids_of(loop.complete([1, 2] * (CONTEXT // 2 - 1), 50))) == 2


def test_drafts_follow_acceptance_and_shrink_in_a_crowd(weights):
    sizer, guess = Loop(weights, token_cost=0.15).sizer, Guess(np.arange(99), LONGEST_MATCH)
    lengths = []
    for token_id in 0, 50, 0:
        for _ in range(30):
            sizer.check(guess, token_id)
        lengths.append(len(sizer.draft(guess, 15, 1)))
    assert lengths == [15, 0, 15]
    assert sizer.draft(guess, 15, 4) == []


def test_a_token_costs_a_whole_step_until_both_speeds_are_known():
    times, costs = PassTimes(), []
    for num_tokens, seconds in (64, 0.32), (8, 9), (1, 0.025):
        times.note(num_tokens, seconds)
        costs.append(times.token_cost)
    assert costs == pytest.approx([1, 1, 0.2])

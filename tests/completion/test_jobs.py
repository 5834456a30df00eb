import pytest

from copilot_proxy.completion.jobs import fit_to_engine
from copilot_proxy.engines.base import Abilities, Job, Sampling
from copilot_proxy.errors import InvalidRequest

BARE = Abilities(
    logprobs=False,
    alternatives=False,
    score_prompt=False,
    penalties=False,
    logit_bias=False,
    forced_start=False,
    seed=False,
    max_top_k=64,
)


def job(logprobs=None, score_prompt=False, **sampling):
    return Job(
        prompt_ids=(1,),
        max_new_tokens=4,
        sampling=Sampling(**sampling),
        logprobs=logprobs,
        score_prompt=score_prompt,
    )


@pytest.mark.parametrize(
    ("asked", "abilities", "param"),
    [
        (job(presence_penalty=-0.5), BARE, "presence_penalty"),
        (job(frequency_penalty=1), BARE, "frequency_penalty"),
        (job(logit_bias={7: -100}), BARE, "logit_bias"),
        (job(temperature=1, top_k=65), BARE, "top_k"),
        (job(temperature=1, seed=0), BARE, "seed"),
        (job(logprobs=2), BARE, "logprobs"),
        (job(logprobs=2), Abilities(alternatives=False), "logprobs"),
        (job(logprobs=1, score_prompt=True), Abilities(score_prompt=False), "echo"),
    ],
)
def test_an_option_is_refused_by_name_only_where_it_is_lacking(asked, abilities, param):
    with pytest.raises(InvalidRequest, match=param) as refusal:
        fit_to_engine(asked, abilities)
    assert refusal.value.param == param
    assert fit_to_engine(asked, Abilities()) == asked


@pytest.mark.parametrize(
    "asked",
    [job(logit_bias={7: 0}), job(temperature=1, top_k=64), job(temperature=0, top_k=999, seed=1)],
)
def test_an_option_that_is_in_range_or_changes_nothing_passes(asked):
    assert fit_to_engine(asked, BARE) == asked


def test_zero_logprobs_means_none_where_there_are_none():
    assert fit_to_engine(job(logprobs=0, score_prompt=True), BARE) == job()
    assert fit_to_engine(job(logprobs=0, score_prompt=True), Abilities(score_prompt=False)) == job()
    assert fit_to_engine(job(logprobs=0), Abilities(alternatives=False)).logprobs == 0

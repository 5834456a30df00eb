"""SmolLM2-135M on our Python-backend model in a real Triton, beside transformers."""

import asyncio
from contextlib import aclosing

import numpy as np
import openai
import pytest
import torch
import transformers

from copilot_proxy.engines.base import Finish, PromptRead
from copilot_proxy.engines.triton.connection import TritonConnection
from copilot_proxy.engines.triton.profile import read_profile
from copilot_proxy.engines.triton.single_call import SingleCall
from copilot_proxy.errors import EngineFailure
from tests.engines.triton.fixtures import smollm2_folder
from tests.engines.triton.jobs import answer, events_of, job

pytestmark = pytest.mark.anyio
PROMPT = "def fibonacci(n):\n    if n < 2:\n"
TOLERANCE = 1e-3


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(smollm2_folder())


@pytest.fixture(scope="module")
def reference():
    return transformers.AutoModelForCausalLM.from_pretrained(smollm2_folder(), dtype=torch.float32)


@pytest.fixture
def engine(smollm2_triton, make_engine):
    return make_engine(smollm2_triton.address)


def test_the_openai_client_gets_transformers_greedy_text(triton_server, reference, tokenizer):
    prompt_ids = tokenizer.encode(PROMPT)
    output = reference.generate(torch.tensor([prompt_ids]), max_new_tokens=24, do_sample=False)
    expected = tokenizer.decode(output[0, len(prompt_ids) :])
    http = openai.DefaultHttpxClient(trust_env=False)
    with openai.OpenAI(base_url=f"{triton_server.url}/v1", api_key="x", http_client=http) as client:
        request = {"model": "any", "prompt": prompt_ids, "max_tokens": 24, "temperature": 0}
        whole = client.completions.create(**request)
        chunks = [
            each.choices[0].text for each in client.completions.create(**request, stream=True)
        ]
    assert whole.choices[0].text == "".join(chunks) == expected
    assert len(chunks) > 12


async def test_scores_are_transformers_own(engine, reference, tokenizer):
    prompt_ids = tokenizer.encode(PROMPT * 12)  # more than one chunk
    sampling = {"temperature": 1.5, "seed": 3, "presence_penalty": 1}
    scored = job(prompt_ids, 4, sampling=sampling, logprobs=3, score_prompt=True)
    read, *tokens, _ = await events_of(engine, scored)
    all_ids = prompt_ids + [token.id for token in tokens]
    with torch.inference_mode():
        expected = reference(torch.tensor([all_ids[:-1]])).logits[0].log_softmax(-1)
    scores = [*read.scores, *(token.score for token in tokens)]
    for score, id_, row in zip(scores, all_ids[1:], expected, strict=True):
        assert score.logprob == pytest.approx(row[id_].item(), abs=TOLERANCE)
        for best in row.topk(3).values, row[list(score.alternatives)]:
            assert list(score.alternatives.values()) == pytest.approx(best.tolist(), abs=TOLERANCE)


async def test_choices_and_later_requests_reuse_the_prompt(engine, tokenizer):
    prompt_ids = tokenizer.encode("alpha = [1, 2, 3,")
    first, second = await asyncio.gather(*(events_of(engine, job(prompt_ids)) for _ in range(2)))
    assert sorted([first[0].num_cached, second[0].num_cached]) == [0, len(prompt_ids) - 1]
    assert first[1:] == second[1:]
    read, finish = await events_of(engine, job([*prompt_ids[:4], 5, 6], 0))
    assert (read.num_cached, finish) == (4, Finish("length"))


async def test_a_job_for_no_tokens_warms_the_cache_of_its_owner_alone(engine, tokenizer):
    prompt_ids = tokenizer.encode("owned = [1, 2, 3,")
    assert (await engine.describe()).abilities.background_work
    await events_of(engine, job(prompt_ids, 0, owner="ann"))
    reads = [(await events_of(engine, job(prompt_ids, 1, owner=o)))[0] for o in ("bo", "", "ann")]
    assert [read.num_cached for read in reads] == [0, 0, len(prompt_ids) - 1]


async def test_a_model_with_no_salt_serves_owners_and_tells_them_no_count(engine, smollm2_triton):
    connection = TritonConnection(smollm2_triton.address)
    config = await connection.model_config("smollm2")
    assert config.input.pop().name == "cache_salt"
    older = SingleCall(connection, read_profile(config, None), (await engine.describe()).tokenizer)
    token, finish = await events_of(older, job([5, 6], 1, owner="ann"))
    assert (await events_of(older, job([5, 6], 1))) == [PromptRead(1), token, finish]
    await connection.close()


@pytest.mark.parametrize(
    ("before", "typed", "expected"),
    [
        ("import matplotlib.", "pyp", "pyplot as"),
        ("import pandas as pd\nimport", " numpy as", " numpy as np\n"),
        ("s = '🦊🦊🦊", "🦊", "🦊"),
    ],
)
async def test_a_forced_start_is_spelled_and_costs_no_tokens(
    engine, tokenizer, before, typed, expected
):
    healing = job(tokenizer.encode(before), 2, forced_start=typed.encode(), stops=("p", "as"))
    _, *tokens, _ = await events_of(engine, healing)
    assert b"".join(token.data for token in tokens).startswith(expected.encode())
    ends = np.cumsum([len(token.data) for token in tokens])
    assert sum(ends > len(typed.encode())) == 2


async def test_stop_words_end_tokens_and_biases_reach_the_model(engine, tokenizer):
    counting = tokenizer.encode("1, 2, 3, 4,")
    ids, reason = await answer(engine, job(counting, 50, stops=("6",)))
    assert (tokenizer.decode(ids), reason) == (" 5, 6", "stop")
    ending = job(counting, end_ids=[0, 7], sampling={"logit_bias": {7: 100}})
    assert await answer(engine, ending) == ([], "stop")
    penalised = job(counting, 6, sampling={"frequency_penalty": 100})
    assert len(set((await answer(engine, penalised))[0])) == 6


async def test_closing_a_job_stops_the_model(engine):
    # Were they still running, these would hold all eight places for minutes.
    for number in range(8):
        async with aclosing(engine.generate(job([900 + number], 2000, end_ids=[]))) as events:
            await anext(events)
    read, _ = await asyncio.wait_for(events_of(engine, job([900, 5], 0)), 60)
    assert read.num_cached == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"input_ids": np.array([[49152]], np.uint32)}, "below 49152"),
        ({"input_lengths": np.array([[0]], np.uint32)}, "from 1 to 2048"),
        ({"input_lengths": np.array([[2]], np.uint32)}, "input_lengths"),
        ({"temperature": np.array([[np.nan]], np.float32)}, "finite"),
        ({"logit_bias_ids": np.array([[1]], np.uint32)}, "differ in length"),
        ({"forced_moves": np.array([[[1, -5, 0]]], np.int32)}, "below 49152"),
        ({"forced_moves": np.array([[[1, 5, 1]]], np.int32)}, "at least one byte"),
    ],
)
async def test_the_model_checks_its_own_input(smollm2_triton, change, cause):
    one = np.ones((1, 1), np.uint32)
    inputs = {"input_ids": one, "input_lengths": one, "request_output_len": one}
    connection = TritonConnection(smollm2_triton.address)
    try:
        with pytest.raises(EngineFailure, match=cause):
            await anext(connection.stream("smollm2", inputs | change))
        *_, last = [outputs async for outputs in connection.stream("smollm2", inputs)]
    finally:
        await connection.close()
    assert last["sequence_length"].tolist() == [[2]]

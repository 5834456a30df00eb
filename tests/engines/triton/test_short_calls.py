"""FasterTransformer and FauxPilot's Python model, played by stand-ins in a real Triton."""

import asyncio
from contextlib import aclosing

import pytest

from copilot_proxy.completion.completer import Completer
from copilot_proxy.engines.base import Token
from copilot_proxy.engines.remote import EngineBusy
from copilot_proxy.engines.triton.short_calls import TOKENS_PER_CALL
from copilot_proxy.errors import EngineFailure, EngineTimeout, InvalidRequest
from tests.completion.oracle import finished, request
from tests.engines.triton.fixtures import start_triton
from tests.engines.triton.jobs import answer, events_of, job, until
from tests.engines.triton.repositories import StandIn, stock_config

pytestmark = pytest.mark.anyio
every_backend = pytest.mark.parametrize("name", ["old", "new", "streaming", "fauxpilot"])
END, LINE_FEED = 50256, 198
HOT = {"temperature": 5.0}


def counting(first, count):
    return list(range(first, first + count))


@pytest.mark.parametrize("name", ["old", "new", "streaming", "fauxpilot", "nothing-optional"])
async def test_a_long_answer_is_made_in_short_calls(connect, name):
    engine, model = connect(name)
    assert await answer(engine, job([END, 1000], 70)) == (counting(1001, 70), "length")
    assert [call["request_output_len"] for call in model.calls()] == [[[32]], [[32]], [[6]]]


@every_backend
async def test_any_end_token_ends_a_job_and_no_other_does(connect, name):
    engine, _ = connect(name)
    assert await answer(engine, job([END - 3])) == ([END - 2, END - 1], "stop")
    assert await answer(engine, job([10], end_ids=[5, 13])) == ([11, 12], "stop")
    assert await answer(engine, job([END - 2], 4, end_ids=[])) == (counting(END - 1, 4), "length")
    assert await answer(engine, job([10], 0)) == ([], "length")


@every_backend
async def test_a_row_beyond_the_tokenizer_has_no_text(connect, name):
    engine, _ = connect(name)
    *tokens, _ = await events_of(engine, job([50293], 2))
    assert tokens == [Token(b"\t\t", 50294), Token(b"", 50295)]


@every_backend
async def test_batched_jobs_get_the_answers_that_they_would_alone(connect, name):
    engine, model = connect(name)
    jobs = [job([7, 8, 9, 100], 3), job([200], 40), job([1, END - 2]), job([300], 5)]
    assert await asyncio.gather(*(answer(engine, each) for each in jobs)) == [
        (counting(101, 3), "length"),
        (counting(201, 40), "length"),
        ([END - 1], "stop"),
        (counting(301, 5), "length"),
    ]
    rows = [len(call["input_ids"]) for call in model.calls()]
    assert rows == ([1, 2, 1, 1] if name == "fauxpilot" else [4, 1])


async def test_no_batch_is_larger_than_the_model_takes(connect):
    engine, model = connect("fauxpilot")
    await asyncio.gather(*(answer(engine, job([10])) for _ in range(6)))
    assert [len(call["input_ids"]) for call in model.calls()] == [4, 2]

    engine, model = connect("old")
    await asyncio.gather(*(answer(engine, job(counting(0, 1000))) for _ in range(3)))
    assert [len(call["input_ids"]) for call in model.calls()] == [2, 1]


@pytest.mark.parametrize("name", ["old", "streaming"])
async def test_a_seed_decides_the_answer_whatever_shares_its_calls(connect, name):
    engine, _ = connect(name)
    seeded = [job([10], 36, sampling=HOT | {"seed": seed}) for seed in (2**64 - 1, 1)]
    unseeded = job([10], 36, sampling=HOT)
    alone = await answer(engine, seeded[0])
    jobs = [job([20], sampling={"temperature": 0.1}), unseeded, unseeded, *seeded]
    cold, *hot = await asyncio.gather(*(answer(engine, each) for each in jobs))
    assert cold == (counting(21, 8), "length")
    assert hot[2] == alone
    assert len({tuple(ids) for ids, _ in hot}) == 4
    assert alone[0][:4] != alone[0][TOKENS_PER_CALL:]


@pytest.mark.parametrize(
    "sampling",
    [
        {"temperature": 1, "top_p": 0},
        {"temperature": 1, "top_p": 1e-60},
        {"temperature": 1e-4},
        {"temperature": 0, "top_k": 500},
    ],
)
async def test_values_that_crash_the_old_backend_are_sent_as_greedy(connect, sampling):
    engine, _ = connect("old")
    assert await answer(engine, job([10], 2, sampling=sampling)) == ([11, 12], "length")


@pytest.mark.parametrize("prompt_ids", [[], [51200], [-1], [1] * 2049])
async def test_a_prompt_that_would_crash_the_backend_never_reaches_it(connect, prompt_ids):
    engine, model = connect("old")
    with pytest.raises(InvalidRequest, match="prompt"):
        await answer(engine, job(prompt_ids))
    assert model.calls() == []


async def test_the_backends_error_is_raised(connect):
    engine, _ = connect("old")
    with pytest.raises(EngineFailure, match="top_k is above 64"):
        await answer(engine, job([10], sampling={"temperature": 1, "top_k": 65}))
    assert await answer(engine, job([10], 1)) == ([11], "length")


async def test_a_stop_word_ends_the_call_and_no_more_is_asked_for(connect):
    engine, model = connect("new")
    async with aclosing(engine.generate(job([LINE_FEED - 2], 100, stops=("\n",)))) as events:
        assert [(await anext(events)).id for _ in range(2)] == [LINE_FEED - 1, LINE_FEED]
    assert len(model.calls()) == 1
    await answer(engine, job([LINE_FEED - 2], 4, stops=("\n",)))
    assert [call["input_lengths"] for call in model.calls()] == [[1], [1], [3]]


async def test_a_stop_word_that_matches_partly_in_the_prompt_does_not_end_the_job(connect):
    engine, model = connect("old")
    looping = job([LINE_FEED, LINE_FEED], 2, stops=("\n\n",))
    assert await answer(engine, looping) == ([LINE_FEED, LINE_FEED], "length")
    assert len(model.calls()) == 2


async def test_a_token_arrives_while_its_call_is_still_running(connect):
    engine, model = connect("streaming")
    async with aclosing(engine.generate(job([10]))) as events:
        with model.held():
            assert (await anext(events)).id == 11


@every_backend
async def test_a_burst_of_typing_costs_one_short_call_of_dead_work(connect, name):
    engine, model = connect(name)
    with model.held():
        for key in range(10):
            keystroke = asyncio.create_task(answer(engine, job([100 * key], 500)))
            await until(model.calls)
            await asyncio.sleep(0.01)
            keystroke.cancel()
        last = asyncio.create_task(answer(engine, job([5000], 2)))
    assert await last == ([5001, 5002], "length")
    assert [call["input_ids"] for call in model.calls()] == [[[0]], [[5000]]]


async def test_each_instance_gets_one_call_and_the_rest_wait_together(connect):
    engine, model = connect("two-instances")
    tasks = []
    with model.held():
        for number in range(1, 6):
            tasks.append(asyncio.create_task(answer(engine, job([number * 100], 1))))
            await until(lambda number=number: len(model.calls()) == min(number, 2))
            await asyncio.sleep(0.01)
    assert [ids for ids, _ in await asyncio.gather(*tasks)] == [[101], [201], [301], [401], [501]]
    assert [len(call["input_ids"]) for call in model.calls()] == [1, 1, 3]


@pytest.mark.parametrize("name", ["old", "streaming"])
async def test_a_stalled_call_is_a_timeout(connect, name):
    engine, model = connect(name, stall_seconds=0.2)
    with model.held(), pytest.raises(EngineTimeout, match="sent nothing"):
        await answer(engine, job([10]))
    patient, _ = connect(name)
    assert await answer(patient, job([10], 1)) == ([11], "length")


@pytest.mark.parametrize("name", ["new", "streaming"])
async def test_slow_generation_does_not_shrink_the_window(connect, name):
    engine, model = connect(name)
    completer, lengths = Completer(engine), []
    (model.files / "delay").write_text("0.3")
    try:
        for word in "first", "second":
            file = "".join(f"{word}_{number} = {number}\n" for number in range(200))
            await finished(await completer.start(request(file, max_tokens=1)))
            lengths.append(model.calls()[-1]["input_lengths"][0])
    finally:
        (model.files / "delay").unlink()
    assert lengths[0] == lengths[1] > 1000


async def test_a_full_queue_is_busy_and_not_down(tmp_path, make_engine):
    policy = "dynamic_batching { default_queue_policy { max_queue_size: 1 } }"
    model = StandIn(
        tmp_path / "model", stock_config("fauxpilot").replace("size: 4", "size: 1") + policy
    )
    with start_triton(tmp_path) as triton, model.held():
        answers = [
            asyncio.create_task(answer(make_engine(triton.address), job([10]))) for _ in range(5)
        ]
        with pytest.raises(EngineBusy, match="no room in its queue"):
            await next(asyncio.as_completed(answers, timeout=60))
    await asyncio.gather(*answers, return_exceptions=True)

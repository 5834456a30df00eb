"""What every remote engine does about a server that hangs, or changes its model."""

import asyncio
from contextlib import aclosing, suppress
from dataclasses import replace

import pytest

from copilot_proxy.completion.completer import Completer
from copilot_proxy.engines import remote, watchdog
from copilot_proxy.errors import EngineUnavailable
from tests.completion.oracle import finished, request
from tests.engines.counting import MODEL, Counting
from tests.engines.triton.jobs import answer, job, until
from tests.scripted import byte_tokenizer

pytestmark = pytest.mark.anyio
TICK = 0.001
CHANGES = [{"tokenizer": byte_tokenizer("<fim>")}, {"name": "other"}]


@pytest.fixture
async def engine(monkeypatch):
    monkeypatch.setattr(watchdog, "TICK_SECONDS", TICK)
    monkeypatch.setattr(remote, "TRUST_SECONDS", 0)
    engine = Counting()
    await engine.describe()
    yield engine
    await engine.close()


async def type_a_key(engine):
    """And hang up, as at the next one."""
    num_jobs, key = len(engine.jobs), asyncio.ensure_future(answer(engine, job(b"a")))
    while len(engine.jobs) == num_jobs:  # noqa: ASYNC110
        await asyncio.sleep(0)
    key.cancel()
    with suppress(asyncio.CancelledError):
        await key


async def test_silence_adds_up_across_jobs_that_nobody_waits_for(engine):
    engine.answers_jobs.clear()
    await type_a_key(engine)
    await until(lambda: engine.watchdog.is_stalled)
    with pytest.raises(EngineUnavailable, match="node has stopped answering completions"):
        await engine.check_health()
    engine.thaw()
    await until(lambda: not engine.watchdog.is_stalled)
    await engine.check_health()


async def test_a_server_that_is_only_slower_than_the_typist_is_not_stalled(engine, caplog):
    engine.answers_jobs.clear()
    await type_a_key(engine)
    engine.thaw()
    await asyncio.sleep(3 * watchdog.TICKS_UNTIL_STALLED * TICK)
    await until(lambda: len(engine.jobs) == 2)
    assert (engine.jobs[-1].prompt_ids, caplog.text) == ((0,), "")


async def test_a_server_that_answers_gets_no_trial(engine):
    async with aclosing(engine.generate(job(b"a"))) as events:
        await anext(events)
    await asyncio.sleep(2 * watchdog.TICKS_UNTIL_STALLED * TICK)
    assert len(engine.jobs) == 1


@pytest.mark.parametrize("change", CHANGES, ids=["tokenizer", "name"])
async def test_a_request_never_reaches_a_model_that_it_was_not_made_for(engine, change):
    completer, ask = Completer(engine), request("a", max_tokens=2, raw=True)
    completion = await completer.start(ask)
    engine.model = replace(MODEL, **change)
    with pytest.raises(EngineUnavailable, match="model was changed"):
        await finished(completion)
    assert engine.jobs == []
    assert (await finished(await completer.start(ask))).text == "bc"


async def test_a_job_that_paused_between_calls_is_checked_again(engine):
    async with aclosing(engine.generate(job(b"a", made_for=MODEL.identity))) as events:
        await anext(events)
        engine.model = replace(MODEL, name="other")
        with pytest.raises(EngineUnavailable, match="model was changed"):
            await anext(events)


async def test_a_job_outlives_a_restart_onto_the_same_model(engine):
    engine.model = replace(MODEL, tokenizer=byte_tokenizer())
    assert await answer(engine, job(b"a", 1, made_for=MODEL.identity)) == ([98], "length")

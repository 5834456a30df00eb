"""Background work, through the completer and the queue."""

import asyncio

import pytest

from copilot_proxy.completion.completer import Completer
from copilot_proxy.completion.request import Caller
from copilot_proxy.engines.queue import fair_queue
from tests.completion.oracle import Oracle, answer, finished, request, settle, until
from tests.scripted import HANG, ScriptedEngine

pytestmark = pytest.mark.anyio

SPECULATIVE = Caller(is_speculative=True)
LONG_FILE = "".join(f"value_{number} = {number}\n" for number in range(500)) + "v"


async def test_the_engine_rests_after_an_answer():
    engine = Oracle()
    await answer(Completer(engine), request("y = ", stops=("\n",), max_tokens=99))
    await settle()
    assert (len(engine.jobs), engine.running) == (1, [])


async def test_nothing_is_prefetched_by_an_engine_that_cannot_be_cancelled():
    engine = Oracle(background_work=False, speed=1000)
    await answer(Completer(engine), request(LONG_FILE))
    await settle()
    assert engine.jobs == engine.real_jobs


async def test_a_speculative_request_gives_way_and_is_then_answered_in_full():
    engine = Oracle()
    completer, early = Completer(engine), request("w = ", caller=SPECULATIVE, raw=True)
    expected = await answer(Completer(Oracle()), early)
    engine.tokens_until_pause = 2
    waiting = asyncio.ensure_future(finished(await completer.start(early)))
    real = await completer.start(request("z = ", raw=True))
    await settle()
    real = asyncio.ensure_future(finished(real))
    await settle()
    assert [job.is_background for job in engine.running] == [False]
    engine.gate.set()
    await real
    assert (await waiting).text == expected.text
    assert len(engine.jobs[-1].prompt_ids) > len(engine.jobs[0].prompt_ids)


async def test_a_real_request_hurries_the_speculative_generation_that_it_joins():
    engine = Oracle()
    completer = Completer(engine)
    engine.gate.clear()
    tasks = []
    for caller in SPECULATIVE, Caller():
        completion = await completer.start(request("y = ", caller=caller))
        tasks.append(asyncio.ensure_future(finished(completion)))
        await settle()
        assert [job.is_background for job in engine.running] == [caller.is_speculative]
    engine.gate.set()
    speculative, real = await asyncio.gather(*tasks)
    assert speculative.text == real.text != ""


async def test_on_a_server_that_is_never_quiet_it_is_answered_in_the_end(monkeypatch):
    monkeypatch.setattr(fair_queue, "PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(fair_queue, "URGENT_SECONDS", 600)
    engine = Oracle()
    completer = Completer(engine)
    engine.gate.clear()
    tasks = []
    for number, caller in enumerate([Caller(), SPECULATIVE], 1):
        tasks.append(asyncio.ensure_future(answer(completer, request(f"{number}", caller=caller))))
        await until(lambda number=number: len(engine.running) == number)
    assert engine.running == engine.real_jobs
    engine.gate.set()
    await asyncio.gather(*tasks)


@pytest.mark.parametrize("is_compute_bound", [False, True])
async def test_one_long_generation_holds_up_nobodys_background_work(is_compute_bound, monkeypatch):
    monkeypatch.setattr(fair_queue, "PATIENCE_SECONDS", 600)
    monkeypatch.setattr(fair_queue, "URGENT_SECONDS", 0.01)
    engine = Oracle(speed=1000, max_parallel_jobs=2, is_compute_bound=is_compute_bound)
    endless, generate = ScriptedEngine(HANG), engine.generate
    engine.generate = lambda job: (endless.generate if job.affinity else generate)(job)
    completer = Completer(engine)
    script = asyncio.ensure_future(answer(completer, request("x", caller=Caller(editor_id="s"))))
    await until(endless.started.is_set)

    first = await answer(completer, request(LONG_FILE))
    await until(lambda: any(job.is_background for job in engine.jobs))
    await settle()
    later = await answer(completer, request(LONG_FILE + "z"))
    assert later.usage.prompt_tokens > 4 * first.usage.prompt_tokens
    assert (await answer(completer, request("y = ", caller=SPECULATIVE))).text
    assert (await answer(completer, request("warm", max_tokens=0))).finish_reason == "length"
    assert not script.done()
    script.cancel()

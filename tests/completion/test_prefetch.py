import asyncio

import pytest

from copilot_proxy.completion.completer import Completer
from copilot_proxy.completion.keystrokes import giving_way, idle
from copilot_proxy.completion.keystrokes.idle import RUN_AHEAD_TOKENS
from copilot_proxy.completion.request import Caller
from copilot_proxy.optimizations import ALL_OPTIMIZATIONS
from tests.completion.oracle import Oracle, answer, finished, request, settle, until
from tests.scripted import ScriptedEngine

pytestmark = pytest.mark.anyio

SPECULATIVE = Caller(is_speculative=True)


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    monkeypatch.setattr(idle, "PAUSE_SECONDS", 0)


async def test_without_a_pause_only_the_last_keys_of_a_line_start_the_next(monkeypatch):
    monkeypatch.setattr(idle, "PAUSE_SECONDS", 600)
    engine = ScriptedEngine("a" * 20, "\n", "b", background_work=True)
    completer = Completer(engine)
    for num_typed, num_jobs in (0, 1), (5, 1), (18, 2):
        await answer(completer, request("x = " + "a" * num_typed, stops=("\n",)))
        await settle()
        assert len(engine.jobs) == num_jobs


async def test_the_next_line_is_written_ahead_and_then_the_engine_rests():
    engine = Oracle()
    completer = Completer(engine)
    line = (await answer(completer, request("y = ", stops=("\n",), max_tokens=99))).text
    await settle()
    assert [job.is_background for job in engine.jobs] == [False, True]
    assert engine.jobs[1].max_new_tokens <= len(line) + 1 + RUN_AHEAD_TOKENS
    assert engine.running == []
    following = await answer(completer, request(f"y = {line}\n", max_tokens=1))
    assert following.text
    assert (following.is_typed_through, len(engine.real_jobs)) == (True, 1)


@pytest.mark.parametrize(
    ("background_work", "levers"),
    [(False, ALL_OPTIMIZATIONS), (True, ALL_OPTIMIZATIONS - {"run-ahead"})],
)
async def test_nothing_runs_ahead_unless_it_is_wanted_and_can_be_cancelled(background_work, levers):
    engine = Oracle(background_work=background_work)
    await answer(Completer(engine, levers=levers), request("y = ", stops=("\n",), max_tokens=99))
    await settle()
    assert len(engine.jobs) == 1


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


async def test_a_real_request_hurries_the_speculative_run_that_it_joins():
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
    monkeypatch.setattr(giving_way, "PATIENCE_SECONDS", 0.01)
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

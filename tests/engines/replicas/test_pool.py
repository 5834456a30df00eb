"""Routing and faults, on engines that count and fail when told to."""

import asyncio
import itertools
from collections import Counter
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from copilot_proxy.engines import remote, watchdog
from copilot_proxy.engines.base import Finish, PromptRead, Token
from copilot_proxy.engines.remote import EngineBusy
from copilot_proxy.engines.replicas import routing
from copilot_proxy.engines.replicas.engine import Replicas
from copilot_proxy.errors import EngineFailure, EngineUnavailable, InvalidRequest
from tests.engines.counting import MODEL, Counting
from tests.engines.triton.jobs import answer, events_of, job, until
from tests.scripted import byte_tokenizer

pytestmark = pytest.mark.anyio
UNLIKE = map(str, itertools.count())
EDITORS = [f"editor {number}" for number in range(30)]


async def served_by(pool, engines, affinity="vim", **options):
    asked = job(b"a", affinity=affinity, stops=(next(UNLIKE),), **options)
    await answer(pool, asked)
    [engine] = [engine for engine in engines if asked in engine.jobs[-3:]]
    return engine


async def hold(stack, pool, count, **options):
    for _ in range(count):
        await anext(await stack.enter_async_context(aclosing(pool.generate(job(b"a", **options)))))


async def until_serving(pool, count):
    while (await pool.describe()).max_parallel_jobs != 2 * count:  # noqa: ASYNC110
        await asyncio.sleep(0.005)


async def test_editors_spread_and_stay_and_every_proxy_agrees(three):
    pool, engines = three
    homes = [await served_by(pool, engines, editor) for editor in EDITORS]
    assert min(Counter(homes).values()) >= 5
    assert len(set(homes)) == 3
    assert [await served_by(pool, engines, editor) for editor in EDITORS] == homes
    assert [await served_by(pool, engines, editor, owner="bo") for editor in EDITORS] != homes
    other = Replicas({f"node{number}": engines[number] for number in (2, 0, 1)})
    assert [await served_by(other, engines, editor) for editor in EDITORS] == homes
    await other.close()


async def test_an_editor_moves_only_when_others_crowd_it_and_then_stays(three):
    pool, engines = three
    home = await served_by(pool, engines)
    neighbours = [e for e in EDITORS if await served_by(pool, engines, e) is home]
    async with AsyncExitStack() as stack:
        await hold(stack, pool, 9, affinity=neighbours[0], is_background=True)
        await hold(stack, pool, 2, affinity=neighbours[0])
        assert await served_by(pool, engines) is home
        await hold(stack, pool, 1, affinity=neighbours[1])
        assert await served_by(pool, engines, is_background=True) is home
        refuge = await served_by(pool, engines)
    assert refuge is not home
    assert await served_by(pool, engines) is refuge


async def test_one_editors_flood_uses_every_replica_and_leaves_its_home(three):
    pool, engines = three
    home = await served_by(pool, engines)
    async with AsyncExitStack() as stack:
        await hold(stack, pool, 30, affinity="vim")
    assert min(len(engine.jobs) for engine in engines) >= 8
    assert await served_by(pool, engines) is home


async def test_a_dead_replica_moves_only_its_own_editors_and_is_taken_back(three, monkeypatch):
    pool, engines = three
    homes = [await served_by(pool, engines, editor) for editor in EDITORS]
    engines[0].set_down()
    refuges = [await served_by(pool, engines, editor) for editor in EDITORS]
    assert [a is not b for a, b in zip(homes, refuges, strict=True)] == [
        home is engines[0] for home in homes
    ]
    engines[0].set_down(False)
    await asyncio.wait_for(until_serving(pool, 3), 30)
    assert [await served_by(pool, engines, editor) for editor in EDITORS] == refuges
    monkeypatch.setattr(routing, "STAY_SECONDS", -1)
    assert [await served_by(pool, engines, editor) for editor in EDITORS] == homes


@given(st.integers(0, 9), st.binary(max_size=3).map(bytes.hex), st.integers(0, 4), st.booleans())
def test_a_failure_at_any_point_leaves_the_answer_as_it_was(point, forced, count, gives_ids):
    async def run():
        engines = [Counting(gives_ids=gives_ids) for _ in range(2)]
        pool = Replicas(dict(zip("ab", engines, strict=True)))
        asked = job(b"a", count, forced_start=forced.encode() if count else b"", affinity="vim")
        expected = await events_of(pool, asked)
        next(engine for engine in engines if engine.jobs).fails_after = point
        assert await events_of(pool, asked) == expected
        await pool.close()

    asyncio.run(run())


async def test_a_job_is_retried_once_and_a_bad_one_never(three):
    pool, engines = three
    for error, num_tries in (InvalidRequest("bad"), 1), (EngineFailure("broken"), 2):
        for engine in engines:
            engine.fails_after, engine.error, engine.jobs = 0, error, []
        with pytest.raises(type(error)):
            await answer(pool, job(b"a"))
        assert sum(len(engine.jobs) for engine in engines) == num_tries
    assert (await pool.describe()).max_parallel_jobs == 6


async def test_the_retry_is_not_spent_on_a_dead_replica(three):
    pool, engines = three
    home = await served_by(pool, engines)
    for survivor in (engine for engine in engines if engine is not home):
        for engine in engines:
            engine.set_down(False)
        await asyncio.wait_for(until_serving(pool, 3), 30)
        for engine in engines:
            engine.set_down(engine not in (home, survivor))
        home.fails_after = 0
        assert await answer(pool, job(b"a", 1, affinity="vim")) == ([98], "length")


async def test_health_holds_until_the_last_replica_dies(three):
    pool, engines = three
    for engine in engines:
        await pool.check_health()
        engine.set_down()
    for ask in pool.check_health, pool.describe:
        with pytest.raises(EngineUnavailable, match=r"No replica can serve.*it is down"):
            await ask()
    engines[1].set_down(False)
    assert await served_by(pool, engines) is engines[1]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"name": "other"}, "it serves other, and the others serve counter"),
        ({"context_length": 19}, "its context is 19 tokens, not 20"),
        ({"tokenizer": byte_tokenizer("<fim>")}, "its tokenizer"),
    ],
)
async def test_the_odd_one_out_is_skipped_until_it_has_the_majority(three, caplog, change, reason):
    pool, engines = three
    odd = engines[0].model = replace(MODEL, **change)
    assert engines[0] not in {await served_by(pool, engines, editor) for editor in EDITORS}
    assert caplog.text.count(f"Skipping the replica at node0: {reason}") == 1

    engines[1].model = odd
    for editor in EDITORS:
        await answer(pool, job(b"a", affinity=editor))
    await until(lambda: "node2" in caplog.text)
    assert await pool.describe() == replace(odd, max_parallel_jobs=4)
    assert {await served_by(pool, engines, editor) for editor in EDITORS} == set(engines[:2])


@pytest.mark.parametrize("refuses", ["jobs", "questions"])
async def test_a_busy_replica_loses_one_job_and_none_of_its_editors(three, caplog, refuses):
    pool, engines = three
    homes = [await served_by(pool, engines, editor) for editor in EDITORS]
    busy, refusal = homes[0], EngineBusy("HTTP 429")
    if refuses == "jobs":
        busy.fails_after, busy.error = 0, refusal
    else:
        busy.look_error = refusal
    for editor in EDITORS:
        assert await answer(pool, job(b"a", 1, affinity=editor)) == ([98], "length")
    assert (await pool.describe()).max_parallel_jobs == 6
    busy.fails_after = busy.look_error = None
    assert [await served_by(pool, engines, editor) for editor in EDITORS] == homes
    assert not caplog.text


async def test_a_job_is_turned_away_only_by_all(three):
    pool, engines = three
    for engine in engines:
        engine.fails_after, engine.error = 0, EngineBusy("HTTP 429", retry_after=7)
    with pytest.raises(EngineBusy) as refusal:
        await answer(pool, job(b"a"))
    assert (refusal.value.retry_after, [len(engine.jobs) for engine in engines]) == (7, [1, 1, 1])
    await pool.check_health()


async def test_a_replica_that_goes_on_refusing_questions_is_down(three, monkeypatch):
    pool, engines = three
    monkeypatch.setattr(remote, "MAX_BUSY_SECONDS", 0.01)
    await pool.describe()
    engines[0].look_error = EngineBusy("HTTP 503")
    await pool.check_health()
    await asyncio.wait_for(until_serving(pool, 2), 30)


@pytest.mark.parametrize("fault", [Counting.freeze, lambda engine: engine.answers_jobs.clear()])
async def test_a_waiting_job_leaves_a_stalled_replica_until_that_recovers(
    three, monkeypatch, fault
):
    pool, engines = three
    monkeypatch.setattr(watchdog, "TICK_SECONDS", 0.001)
    home = await served_by(pool, engines)
    async with aclosing(pool.generate(job(b"a", 3, affinity="vim"))) as events:
        assert [await anext(events), await anext(events)] == [PromptRead(0), Token(b"b", 98)]
        fault(home)
        assert [e async for e in events] == [Token(b"c", 99), Token(b"d", 100), Finish("length")]
    await pool.check_health()
    home.thaw()
    await until(lambda: not home.watchdog.is_stalled)
    assert await served_by(pool, engines) is home


async def test_a_job_that_has_survived_one_replica_still_leaves_a_stalled_one(three, monkeypatch):
    pool, engines = three
    monkeypatch.setattr(watchdog, "TICK_SECONDS", 0.001)
    home = await served_by(pool, engines)
    home.fails_after, home.error = 0, EngineFailure("broken")
    for engine in engines:
        engine.jobs = []
    await answer(pool, job(b"a", affinity="vim"))
    [refuge] = [engine for engine in engines if engine.jobs and engine.fails_after is None]
    refuge.answers_jobs.clear()
    assert await asyncio.wait_for(answer(pool, job(b"a", 1, affinity="vim")), 30) == (
        [98],
        "length",
    )


async def test_with_two_of_three_hung_a_job_waits_on_only_one(three, monkeypatch):
    pool, engines = three
    homes = {editor: await served_by(pool, engines, editor) for editor in EDITORS}
    monkeypatch.setattr(watchdog, "TICK_SECONDS", 0.001)
    first, second, _ = engines
    for engine in first, second:
        engine.jobs = []
        engine.answers_jobs.clear()
    asked = [job(b"a", 1, affinity=editor) for editor in EDITORS if homes[editor] is first]
    # In the background, or the crowd would send some to the second before anything is known.
    answers = asyncio.gather(*(answer(pool, replace(each, is_background=True)) for each in asked))
    assert await asyncio.wait_for(answers, 30) == [([98], "length")] * len(asked)
    assert {each.prompt_ids for each in second.jobs} == {(0,)}  # nothing but trials


async def test_a_frozen_replica_holds_up_no_other_replicas_editors(three, no_trials):
    pool, engines = three
    homes = {await served_by(pool, engines, editor): editor for editor in EDITORS}
    frozen = await served_by(pool, engines)
    frozen.freeze()
    await asyncio.wait_for(pool.check_health(), 30)
    for home in homes.keys() - {frozen}:
        assert await asyncio.wait_for(served_by(pool, engines, homes[home]), 30) is home


async def test_when_all_are_stalled_health_says_so_and_jobs_wait(three, monkeypatch):
    pool, engines = three
    monkeypatch.setattr(watchdog, "TICK_SECONDS", 0.001)
    for engine in engines:
        engine.answers_jobs.clear()
    answers = asyncio.gather(*(answer(pool, job(b"a", 1, affinity=e)) for e in EDITORS))
    await until(lambda: all(engine.watchdog.is_stalled for engine in engines))
    with pytest.raises(EngineUnavailable, match="node0 has stopped answering completions"):
        await pool.check_health()
    for engine in engines:
        engine.thaw()
    assert await answers == [([98], "length")] * len(EDITORS)


async def test_a_job_for_the_model_before_is_refused_and_no_replica_blamed(three):
    pool, engines = three
    stale = job(b"a", made_for=(await pool.describe()).identity)
    for engine in engines:
        engine.model = replace(MODEL, tokenizer=byte_tokenizer("<fim>"))
    for _ in "12":  # before the pool has noticed, and after
        with pytest.raises(EngineUnavailable, match=r"has another model|model was changed"):
            await answer(pool, stale)
    assert not any(engine.jobs for engine in engines)
    assert (await pool.describe()).max_parallel_jobs == 6

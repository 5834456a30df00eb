import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from copilot_proxy.engines.base import Finish, Job, PromptRead, Token
from copilot_proxy.engines.queue import fair_queue
from copilot_proxy.engines.queue.fair_queue import FairQueue
from copilot_proxy.errors import Busy, EngineFailure
from tests.scripted import ScriptedEngine

pytestmark = pytest.mark.anyio


class Line(ScriptedEngine):
    """An engine behind a queue. A job named "a1" is owner a's, and runs until it is finished."""

    def __init__(self, places, max_waiting, first_event):
        super().__init__()
        self.model = replace(self.model, max_parallel_jobs=places)
        self.queue = FairQueue(self, max_waiting=max_waiting, max_running=None, if_unknown=5)
        self.first_event = first_event
        self.running, self.tasks = {}, {}

    async def generate(self, job):
        [name] = job.stops
        self.running[name] = end = asyncio.Future()
        try:
            yield self.first_event
            yield await end
        finally:
            del self.running[name]

    async def ask(self, *names, **options):
        async def run(job):
            return [event async for event in self.queue.generate(job)]

        for name in names:
            fields = {"owner": name[0], "stops": (name,), "max_new_tokens": 1} | options
            job = Job(prompt_ids=(1,), **fields)
            self.tasks[name] = asyncio.ensure_future(run(job))
        await settle()

    async def finish(self, name):
        self.running[name].set_result(Finish("stop"))
        await settle()
        return self.tasks[name].result()

    @property
    def refused(self):
        done = {name: t for name, t in self.tasks.items() if t.done() and not t.cancelled()}
        return [name for name, task in done.items() if isinstance(task.exception(), Busy)]


async def settle():
    for _ in range(40):
        await asyncio.sleep(0)


@asynccontextmanager
async def line_with(places, max_waiting=10, first_event=None):
    line = Line(places, max_waiting, first_event or PromptRead(7, queue_seconds=1.0))
    yield line
    for task in line.tasks.values():
        task.cancel()
    await asyncio.gather(*line.tasks.values(), return_exceptions=True)
    assert (line.queue.num_running, line.queue.num_waiting, line.running) == (0, 0, {})


async def test_owners_take_turns():
    async with line_with(places=1) as line:
        await line.ask("a1", "a2", "a3", "a4", "b1", "b2", "c1")
        order = []
        while line.running:
            order += line.running
            await line.finish(order[-1])
        assert order == ["a1", "b1", "c1", "a2", "b2", "a3", "a4"]


@pytest.mark.parametrize("places", [2, 3, 4, 8])
async def test_a_flood_leaves_a_place_for_another_key(places):
    async with line_with(places) as line:
        await line.ask(*(f"a{n}" for n in range(10)))
        await line.ask("t1")
        assert "t1" in line.running


async def test_without_keys_every_place_is_used_and_an_idle_editor_goes_first():
    async with line_with(places=2) as line:
        await line.ask("s1", "s2", "s3", owner="", affinity="script")
        await line.ask("t1", owner="", affinity="editor")
        await line.finish("s1")
        assert list(line.running) == ["s2", "t1"]


async def test_a_full_queue_turns_away_the_owner_who_filled_it():
    async with line_with(places=1, max_waiting=3) as line:
        await line.ask("a1", "a2", "a3", "a4", "a5")
        assert line.refused == ["a5"]
        await line.ask("b1")
        assert line.refused == ["a4", "a5"]


async def test_background_jobs_neither_delay_nor_displace_a_real_one():
    async with line_with(places=1, max_waiting=1) as line:
        await line.ask("a1", "a2", is_background=True)
        await line.ask("b1", "c1")
        assert (list(line.running), line.refused) == (["b1"], ["a1", "a2"])


@pytest.mark.parametrize(
    ("places", "is_compute_bound", "real", "still_running"),
    [
        (3, False, "c1", ["a1", "b1"]),
        (2, False, "c1", ["a1"]),
        (3, False, "a2", ["b1"]),
        (3, True, "c1", []),
    ],
)
async def test_background_work_yields_only_what_a_real_job_needs(
    places, is_compute_bound, real, still_running, monkeypatch
):
    monkeypatch.setattr(fair_queue, "URGENT_SECONDS", 600)
    async with line_with(places) as line:
        line.model = replace(line.model, is_compute_bound=is_compute_bound)
        await line.ask("a1", "b1", is_background=True)
        await line.ask(real)
        assert list(line.running) == [*still_running, real]
        await line.finish(real)
        assert sorted(line.running) == ["a1", "b1"]
        assert [type(event) for event in await line.finish("b1")] == [PromptRead, Finish]


async def test_a_prefetch_yields_to_its_editors_speculative_job():
    async with line_with(places=4) as line:
        await line.ask("a1", is_background=True, max_new_tokens=0)
        await line.ask("a2", is_background=True)
        assert list(line.running) == ["a2"]


async def test_a_background_job_takes_only_a_place_that_nobody_wants():
    async with line_with(places=1) as line:
        await line.ask("a1")
        await line.ask("b1", is_background=True)
        await line.ask("a2")
        await line.finish("a1")
        assert list(line.running) == ["a2"]
        await line.finish("a2")
        assert list(line.running) == ["b1"]


async def test_the_wait_is_added_to_the_engines_own():
    async with line_with(places=1) as line:
        await line.ask("a1", "a2")
        assert (await line.finish("a1"))[0] == PromptRead(7, queue_seconds=1.0)
        read, _ = await line.finish("a2")
        assert read.num_cached == 7
        assert read.queue_seconds > 1.0


async def test_the_wait_is_told_even_if_the_engine_tells_nothing():
    async with line_with(places=1, first_event=Token(b"x")) as line:
        await line.ask("a1", "a2")
        await line.finish("a1")
        read, token, _ = await line.finish("a2")
        assert read.queue_seconds > 0
        assert token == Token(b"x")


async def test_an_engine_that_states_no_capacity_gets_the_default():
    async with line_with(places=None) as line:
        await line.ask(*(f"a{n}" for n in range(7)), owner="")
        assert len(line.running) == (await line.queue.describe()).max_parallel_jobs == 5


STEPS = st.tuples(st.sampled_from(["ask", "ask", "cancel", "finish", "fail"]), st.integers(0, 11))


@given(places=st.integers(1, 4), steps=st.lists(st.lists(STEPS, max_size=4), max_size=12))
def test_no_order_of_events_loses_a_place(places, steps):
    async def play():
        async with line_with(places, max_waiting=3) as line:
            for at_once in steps:
                for action, number in at_once:
                    if action == "ask":
                        name = f"{'abc'[number % 3]}{len(line.tasks)}"
                        await line.ask(name, is_background=number > 7)
                    elif action == "cancel" and line.tasks:
                        list(line.tasks.values())[number % len(line.tasks)].cancel()
                    elif ends := [end for end in line.running.values() if not end.done()]:
                        end = ends[number % len(ends)]
                        if action == "finish":
                            end.set_result(Finish("stop"))
                        else:
                            end.set_exception(EngineFailure())
                        await asyncio.sleep(0)
                await settle()
                assert line.queue.num_running == len(line.running) <= places
                assert line.queue.num_waiting <= (3 if line.running else 0)

    asyncio.run(play())

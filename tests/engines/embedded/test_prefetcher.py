"""The prefetcher, through the engine, on a real (random) model."""

import asyncio
import random
import threading

import pytest

from copilot_proxy.engines.base import Job, Token
from copilot_proxy.engines.embedded.engine import EmbeddedEngine
from copilot_proxy.engines.embedded.llama import LlamaContext
from copilot_proxy.engines.embedded.prefetcher import Prefetcher

pytestmark = pytest.mark.anyio

PROMPT, OTHER = (tuple(random.Random(seed).choices(range(1, 250), k=300)) for seed in (0, 1))


@pytest.fixture
async def engine(tiny_gguf):
    engine = EmbeddedEngine(tiny_gguf, name="tiny", num_slots=2, num_threads=1)
    yield engine
    await engine.close()


async def run(engine, prompt, count=0, **options):
    job = Job(prompt_ids=prompt, max_new_tokens=count, is_background=not count, **options)
    return [event async for event in engine.generate(job)]


async def interrupt(engine, monkeypatch, **options):
    """Cancels a prefetch in the middle of its second pass. Returns where each pass begins."""
    starts, is_midway, is_cancelled = [], threading.Event(), threading.Event()
    decode, wait_for_work = LlamaContext.decode, Prefetcher._wait_for_work

    def recording(context, spans):
        if threading.current_thread().name == "prefetcher":
            starts.append(spans[0].position)
        return decode(context, spans)

    def stalling(prefetcher):
        if len(starts) == 2:
            is_midway.set()
            is_cancelled.wait()
        return wait_for_work(prefetcher)

    monkeypatch.setattr(LlamaContext, "decode", recording)
    monkeypatch.setattr(Prefetcher, "_wait_for_work", stalling)
    prefetch = asyncio.ensure_future(run(engine, PROMPT, **options))
    await asyncio.to_thread(is_midway.wait)
    prefetch.cancel()
    await asyncio.wait([prefetch])
    is_cancelled.set()
    return starts


async def assert_is_cached_and_right(engine, prompt, owner):
    warm = await run(engine, (*prompt, 7), 4, owner=owner, logprobs=0)
    cold = await run(engine, (*prompt, 7), 4, owner="someone else", logprobs=0)
    assert (warm[0].num_cached, cold[0].num_cached) == (len(prompt), 0)
    scores = [[e.score.logprob for e in events if isinstance(e, Token)] for events in (warm, cold)]
    assert scores[0] == pytest.approx(scores[1], abs=0.03)


async def test_a_keystroke_costs_a_prefetch_none_of_its_work(engine, monkeypatch):
    starts = await interrupt(engine, monkeypatch)
    assert len(await run(engine, OTHER[:9], 2)) == 4
    await run(engine, PROMPT)
    assert starts == [0, 64, 128, 192, 256]
    await assert_is_cached_and_right(engine, PROMPT, "")


@pytest.mark.parametrize(("prompt", "owner"), [(OTHER, "a"), (PROMPT, "b")])
async def test_another_prompt_or_owner_starts_afresh(engine, monkeypatch, prompt, owner):
    starts = await interrupt(engine, monkeypatch, owner="a")
    await run(engine, prompt, owner=owner)
    assert starts == [0, 64, 0, 64, 128, 192, 256]
    await assert_is_cached_and_right(engine, prompt, owner)


async def test_the_engine_closes_with_a_pass_suspended(engine, monkeypatch):
    await interrupt(engine, monkeypatch)
    await engine.close()
    assert not engine._prefetcher._thread.is_alive()


async def test_without_swapping_it_still_prefetches_and_keeps_no_evicted_cache(tiny_gguf):
    engine = EmbeddedEngine(tiny_gguf, name="tiny", num_slots=1, num_threads=1, swaps=False)
    await run(engine, PROMPT)
    assert tuple(engine._prefetcher._slot.ids) == PROMPT
    answers = [await run(engine, (*ids, 7), 1, keeps_cache=True) for ids in (PROMPT, OTHER, PROMPT)]
    await engine.close()
    assert [events[0].num_cached for events in answers] == [len(PROMPT), 0, 0]

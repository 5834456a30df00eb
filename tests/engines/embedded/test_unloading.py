import asyncio
import gc
import shutil
import subprocess
import sys
import weakref
from functools import partial

import pytest

from copilot_proxy.engines.base import Job, Token
from copilot_proxy.engines.embedded.engine import EmbeddedEngine
from copilot_proxy.engines.embedded.unloading import UnloadingEngine
from copilot_proxy.errors import EngineUnavailable

pytestmark = pytest.mark.anyio

JOB = Job(prompt_ids=(5, 6, 7), max_new_tokens=4)
IDLE_SECONDS = 0.05


@pytest.fixture
def file(tiny_gguf, tmp_path):
    return shutil.copy(tiny_gguf, tmp_path / "model.gguf")


@pytest.fixture
def changes():
    """True for each load after the first, and False for each unload."""
    return asyncio.Queue()


@pytest.fixture
async def engine(file, changes):
    load = partial(EmbeddedEngine, file, name="tiny", num_slots=1, num_threads=1)
    engine = UnloadingEngine(file, load, idle_seconds=IDLE_SECONDS, on_change=changes.put_nowait)
    yield engine
    await engine.close()


async def ids_from(engine):
    return [event.id async for event in engine.generate(JOB) if isinstance(event, Token)]


async def next_change(changes):
    return await asyncio.wait_for(changes.get(), 60)


async def test_it_answers_alike_after_a_sleep_and_only_a_job_wakes_it(engine, changes):
    awake, answer = await engine.describe(), await ids_from(engine)
    encoded = awake.tokenizer.encode_plain("def add(a, b):")
    assert await next_change(changes) is False
    asleep = await engine.describe()
    assert asleep.tokenizer is awake.tokenizer
    assert asleep.cache_epoch > awake.cache_epoch
    assert asleep.tokenizer.encode_plain("def add(a, b):") == encoded
    assert changes.empty()
    assert await asyncio.gather(ids_from(engine), ids_from(engine)) == [answer, answer]
    assert [await next_change(changes) for _ in range(2)] == [True, False]


async def test_the_caches_go_although_start_up_was_frozen(engine, changes):
    engine._engine.cycle = engine._engine
    first = weakref.ref(engine._engine)
    gc.freeze()
    try:
        await engine.check_health()
        await next_change(changes)
    finally:
        gc.unfreeze()
    assert first() is None


async def test_a_job_that_outlasts_the_idle_time_keeps_the_model(engine, changes):
    events = engine.generate(JOB)
    await anext(events)
    await engine.check_health()
    await asyncio.sleep(4 * IDLE_SECONDS)
    assert changes.empty()
    await events.aclose()
    assert await next_change(changes) is False


async def test_an_editor_that_hangs_up_does_not_stop_the_loading(engine, changes):
    await engine.check_health()
    await next_change(changes)
    keystroke = asyncio.create_task(engine.wake())
    await asyncio.sleep(0)
    keystroke.cancel()
    assert await next_change(changes) is True


async def test_a_file_that_changed_meanwhile_is_checked_afresh(engine, changes, file, tiny_gguf):
    model, answer = await engine.describe(), await ids_from(engine)
    await next_change(changes)
    file.write_bytes(b"not a model")
    with pytest.raises(EngineUnavailable, match="changed"):
        model.tokenizer.encode_plain("a")
    with pytest.raises(EngineUnavailable, match=r"model\.gguf is not a GGUF file"):
        await engine.check_health()
    shutil.copy(tiny_gguf, file)
    assert await ids_from(engine) == answer


def test_what_a_gpu_holds_is_freed_before_the_process_exits(tiny_gguf):
    program = f"""
import llama_cpp, pathlib
from copilot_proxy.engines.embedded import engine
for name in "llama_free", "llama_model_free":
    setattr(llama_cpp, name, lambda _, name=name: print(name))
engine.has_gpu = lambda: True
engine.EmbeddedEngine(pathlib.Path({str(tiny_gguf)!r}), name="tiny", num_threads=1)
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.split() == ["llama_free", "llama_model_free"]

"""Every kind of cache gives a cold one's answers, however it is cut, copied or parked."""

import random
from itertools import pairwise
from types import SimpleNamespace

import pytest

from copilot_proxy.engines.base import Job, Token
from copilot_proxy.engines.embedded.checkpoints import with_checkpoint
from copilot_proxy.engines.embedded.engine import EmbeddedEngine
from copilot_proxy.engines.embedded.llama import LlamaModel
from tests.engines.embedded.architectures import ARCHITECTURES, write_model
from tests.engines.embedded.loop import CHUNK, Loop, prompt_of, tokens
from tests.engines.triton.jobs import events_of
from tests.quick import too_slow_for_quick


@pytest.fixture(scope="module", params=ARCHITECTURES)
def path(request, tmp_path_factory):
    too_slow_for_quick("models")
    return write_model(tmp_path_factory.mktemp("caches") / "model.gguf", request.param)


@pytest.fixture(scope="module")
def weights(path):
    return LlamaModel(path, use_gpu=False)


@pytest.mark.parametrize("num_slots", [1, 2], ids=["parked", "copied"])
@pytest.mark.parametrize("num_shared", [100, 180, 198, 199, 200])
def test_a_cache_that_was_moved_and_then_cut_back(weights, num_slots, num_shared):
    loop, file = Loop(weights, num_slots), prompt_of(200)
    if num_slots == 1:
        loop.complete(file, keeps_cache=True)
        loop.complete(prompt_of(200, 1))
    else:
        _, events = loop.add(file, 50)
        while not events:
            loop.scheduler.step()
    edited = [*file[:num_shared], 251]
    loop.assert_is_as_if_cold(edited, tokens(loop.complete(edited)))


def test_a_parked_file_is_not_read_again(weights):
    loop = Loop(weights, 1)
    for seed in range(2):
        loop.complete(prompt_of(200, seed), 9, keeps_cache=True)
    assert loop.complete([*prompt_of(200), 251])[0].num_cached == 200


def test_neither_a_key_nor_a_backspace_reads_the_window_again(weights):
    loop, file = Loop(weights), prompt_of(310)
    loop.complete(file[:300])
    for cursor in [*range(301, 310), *range(308, 290, -1)]:
        loop.batches.clear()
        events = loop.complete(file[:cursor], 9, forced_start=b"ab")
        assert events[-1].reason == "length"
        assert sum(map(sum, loop.batches)) <= 3 * CHUNK


def test_a_pass_is_given_up_only_where_that_harms_no_slot(weights):
    loop, file = Loop(weights), prompt_of(60, 1)
    loop.complete(file)
    sequence, _ = loop.add(prompt_of(200, 2), is_background=True)
    loop.scheduler.step()
    decode = loop.context.decode
    loop.context.decode = lambda spans: loop.scheduler.cancel(sequence) or decode(spans)
    loop.scheduler.step()
    loop.context.decode = decode
    assert len(sequence.slot.ids) == (2 * CHUNK if weights.is_recurrent else CHUNK)
    for prompt in [*file, 251], prompt_of(200, 2):
        loop.assert_is_as_if_cold(prompt, tokens(loop.complete(prompt)))


@pytest.mark.anyio
async def test_a_prefetched_window_is_there_to_be_cut_back(path):
    engine, file = EmbeddedEngine(path, name="tiny", num_slots=1, num_threads=1), prompt_of(300)
    await events_of(engine, Job(prompt_ids=tuple(file), max_new_tokens=0, is_background=True))
    jobs = (
        Job(prompt_ids=tuple(file[:290]), max_new_tokens=4, logprobs=0, owner=o) for o in ("", "b")
    )
    warm, cold = [await events_of(engine, job) for job in jobs]
    await engine.close()
    assert cold[0].num_cached == 0 < 150 < warm[0].num_cached
    scores = [[e.score.logprob for e in events if isinstance(e, Token)] for events in (warm, cold)]
    assert scores[0] == pytest.approx(scores[1], abs=0.03)


@pytest.mark.parametrize(("megabytes", "count"), [(1, 8), (64, 4), (300, 2)])
def test_checkpoints_are_few_and_lie_closest_near_the_end(megabytes, count):
    kept, state = {}, SimpleNamespace(nbytes=megabytes * 2**20)
    for length in [*range(64, 2000, 64), *range(2000, 2050)]:
        kept = with_checkpoint(kept, length, state)
    gaps = [after - before for before, after in pairwise([0, *sorted(kept)])]
    assert (len(kept), max(kept)) == (count, 2049)
    assert min(gaps[: count // 2]) > max(gaps[-count // 4 :])


@pytest.mark.parametrize("seed", range(3))
def test_edits_and_cancellations_never_leave_a_stale_context(weights, seed):
    chance, loop, prompts, started = (
        random.Random(seed),
        Loop(weights, token_cost=None if weights.is_recurrent else 0.01),
        [prompt_of(90), prompt_of(200, 1), prompt_of(200, 2), prompt_of(200, 3), prompt_of(200, 4)],
        [],
    )
    for number in range(40):
        base = chance.choice(prompts)
        kept = chance.choice([len(base), len(base) - 1, chance.randrange(len(base))])
        prompts.append((base[:kept] + prompt_of(chance.choice([0, 1, 40]), number))[:300] or [1])
        if chance.random() < 0.3 and started:  # as after a Tab
            earlier, events = started[-1]
            prompts[-1] = [*earlier.job.prompt_ids, *(t.id for t in tokens(events)[:-1])][:300]
        started.append(loop.add(prompts[-1], chance.randrange(12), keeps_cache=True))
        for _ in range(chance.randrange(4)):
            loop.scheduler.step()
        if chance.random() < 0.3:
            loop.scheduler.cancel(chance.choice(started[-3:])[0])
    loop.run()

    answered = [(s.job.prompt_ids, tokens(events)) for s, events in started if tokens(events)]
    assert len(answered) > 15
    for prompt, answer in answered:
        loop.assert_is_as_if_cold(prompt, answer)

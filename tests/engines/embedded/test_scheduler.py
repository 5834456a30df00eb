"""The loop, stepped by hand on a real (random) model."""

import pytest

from copilot_proxy.engines.base import Finish, Job, PromptRead, Sampling
from copilot_proxy.engines.embedded.llama import LlamaModel
from copilot_proxy.engines.embedded.scheduler import STEPS_BETWEEN_CHUNKS
from copilot_proxy.engines.embedded.sequence import Sequence
from tests.engines.embedded.loop import CHUNK, CONTEXT, Loop, prompt_of, tokens


@pytest.fixture(scope="module")
def weights(tiny_gguf):
    return LlamaModel(tiny_gguf, use_gpu=False)


def test_sequences_share_each_batch(weights):
    loop = Loop(weights)
    for seed in range(3):
        loop.add(prompt_of(5, seed), 3)
    loop.run()
    assert loop.batches == [[5, 5, 5], [1, 1, 1], [1, 1, 1]]


@pytest.mark.parametrize("num_slots", [1, 3])
def test_choices_read_their_prompt_once_and_run_in_waves(weights, num_slots):
    loop = Loop(weights, num_slots)
    unlike = (Sampling(logit_bias={number: 100}) for number in range(1, 8))
    answers = [loop.add(prompt_of(100), 4, sampling=sampling)[1] for sampling in unlike]
    loop.run()
    assert sum(map(sum, loop.batches)) == 100 + 7 * 3
    assert max(map(len, loop.batches)) == num_slots
    assert all(len(tokens(events)) == 4 and events[-1] == Finish("length") for events in answers)


def test_a_cancelled_prompt_stops_within_a_chunk_and_stays_cached(weights):
    loop = Loop(weights)
    sequence, _ = loop.add(prompt_of(300))
    loop.scheduler.step()
    loop.scheduler.step()
    sequence.is_finished = True
    loop.run()
    assert loop.batches == [[CHUNK], [CHUNK]]
    assert loop.complete(prompt_of(300))[0] == PromptRead(2 * CHUNK)


def test_a_stream_goes_on_while_a_long_prompt_is_read(weights):
    loop = Loop(weights)
    _, stream = loop.add(prompt_of(5), 3 * STEPS_BETWEEN_CHUNKS)
    _, reader = loop.add(prompt_of(300, seed=1))
    for _ in range(3 * STEPS_BETWEEN_CHUNKS):
        loop.scheduler.step()
    assert (stream[-1], reader) == (Finish("length"), [])
    assert sum(CHUNK in batch for batch in loop.batches) == 3


def test_files_that_begin_alike_keep_a_slot_each(weights):
    loop, header = Loop(weights), prompt_of(80)
    files = [header + prompt_of(50, seed) for seed in (1, 2)]
    assert [loop.complete(file)[0].num_cached for file in files] == [0, 80]
    for length in (1, 2):
        for file in files:
            assert loop.complete([*file, *[7] * length])[0].num_cached >= 129 + length


def test_the_context_is_never_overrun(weights):
    events = Loop(weights).complete(prompt_of(CONTEXT - 2), 50)
    assert (len(tokens(events)), events[-1]) == (2, Finish("length"))


def test_a_forced_start_is_spelled_out_and_not_charged(weights):
    loop = Loop(weights)
    data = b"".join(t.data for t in tokens(loop.complete([5], 2, forced_start=b"zq zq zq")))
    assert data.startswith(b"zq zq zq")


def test_a_key_that_backs_up_over_what_was_just_written_needs_no_pass(weights):
    loop = Loop(weights)
    written = tokens(loop.complete(prompt_of(50), 4))
    loop.batches.clear()
    again = tokens(loop.complete([*prompt_of(50), written[0].id], 3))
    assert (again, loop.batches) == (written[1:], [])


def test_after_a_failure_the_next_job_is_served(weights):
    loop, error = Loop(weights), RuntimeError()
    expected = tokens(loop.complete(prompt_of(9)))
    _, events = loop.add(prompt_of(100))
    loop.scheduler.step()
    loop.scheduler.fail_all(error)
    assert events == [error]
    assert tokens(loop.complete(prompt_of(9))) == expected


@pytest.mark.parametrize("num_slots", [1, 3])
def test_one_owners_cache_never_serves_another(weights, num_slots):
    loop, prompt = Loop(weights, num_slots), prompt_of(200)
    answers = [loop.add(prompt, owner=owner, keeps_cache=True)[1] for owner in "aba"]
    loop.run()
    answers.append(loop.complete(prompt, owner="c"))
    assert [events[0].num_cached > 0 for events in answers] == [False, False, True, False]


@pytest.mark.parametrize(
    ("keeps_cache", "swap_bytes", "num_cached"),
    [(True, 2**24, 200), (True, 99, 0), (False, 2**24, 0)],
)
def test_a_file_that_lost_its_slot_comes_back_from_swap(
    weights, keeps_cache, swap_bytes, num_cached
):
    loop = Loop(weights, 1, swap_bytes)
    for seed in range(3):
        loop.complete(prompt_of(200, seed), keeps_cache=keeps_cache)
    assert loop.complete([*prompt_of(200), 251, 252])[0].num_cached == num_cached


def test_a_flood_neither_evicts_a_typist_nor_shares_their_steps(weights):
    loop = Loop(weights)
    loop.complete(prompt_of(50), owner="typist")
    for seed in range(1, 6):
        loop.complete(prompt_of(300, seed), owner="script")
    _, flood = loop.add(prompt_of(300, 6), owner="script")
    loop.scheduler.step()
    loop.batches.clear()
    _, typed = loop.add([*prompt_of(50), 251], 3, owner="typist")
    loop.run()
    assert (typed[0].num_cached, loop.batches[:4]) == (50, [[1], [1], [1], [CHUNK]])
    assert flood[-1] == Finish("length")


@pytest.mark.parametrize(("owner", "num_read"), [("typist", 8 * CHUNK), ("script", 9 * CHUNK)])
def test_a_heavy_users_chunk_is_given_up_for_a_light_one(weights, owner, num_read):
    loop = Loop(weights)
    flood, _ = loop.add(prompt_of(390), owner="script")
    for _ in range(8):
        loop.scheduler.step()
    arriving = Sequence(Job(prompt_ids=(1,), max_new_tokens=1, owner=owner), loop.model, print)
    decode = loop.context.decode
    loop.context.decode = lambda spans: loop.scheduler.make_way_for(arriving) or decode(spans)
    loop.scheduler.step()
    assert len(flood.slot.ids) == num_read


@pytest.mark.parametrize(("is_background", "num_cached"), [(True, CHUNK), (False, 2 * CHUNK)])
def test_only_a_background_chunk_is_given_up_midway(weights, is_background, num_cached):
    loop = Loop(weights)
    sequence, _ = loop.add(prompt_of(200), is_background=is_background)
    loop.scheduler.step()
    decode = loop.context.decode
    loop.context.decode = lambda spans: loop.scheduler.cancel(sequence) or decode(spans)
    loop.scheduler.step()
    loop.context.decode = decode
    events = loop.complete(prompt_of(200))
    assert events[0].num_cached == num_cached
    assert tokens(events) == tokens(Loop(weights).complete(prompt_of(200)))


@pytest.mark.parametrize(("speed", "size"), [(50, 16), (600, 24), (9000, CHUNK)])
def test_a_prefetch_takes_chunks_that_fit_between_keys_and_keeps_them(weights, speed, size):
    loop, window, typed = Loop(weights, speed=speed), prompt_of(300), prompt_of(50, 1)
    for key in range(1, 4):
        prefetch, _ = loop.add(window, 0, is_background=True)
        loop.scheduler.step()
        assert len(prefetch.slot.ids) == key * size
        loop.scheduler.cancel(prefetch)
        typed.append(251)
        assert loop.complete(typed, 1)[0].num_cached >= 50 * (key > 1)
    assert loop.complete(window)[0].num_cached == 3 * size


@pytest.mark.parametrize("first", [1, 2, 70, 99, 100])
@pytest.mark.parametrize(("owner", "is_warm"), [("a", True), ("b", False)])
def test_the_end_of_a_prompt_is_scored_on_its_owners_cache(weights, first, owner, is_warm):
    loop, prompt = Loop(weights, 1), prompt_of(100)
    whole = loop.complete(prompt, 0, score_prompt=True, owner="a")[0]
    end = loop.complete(prompt, 1, score_prompt=True, score_from=first, owner=owner)[0]
    assert end.num_cached == (first - 1) * is_warm
    expected = [score.logprob for score in whole.scores[first - 1 :]]
    assert [score.logprob for score in end.scores] == pytest.approx(expected, abs=0.03)


def test_candidates_that_are_scored_together_read_their_prefix_once(weights):
    loop = Loop(weights)
    for seed in 1, 2:
        loop.add(prompt_of(200) + prompt_of(9, seed), 0, score_prompt=True, score_from=200)
    loop.run()
    assert sum(map(sum, loop.batches)) == 209 + 10

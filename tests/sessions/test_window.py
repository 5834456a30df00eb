import random
import time
from types import SimpleNamespace

import pytest

from copilot_proxy.completion.completer import Completer
from copilot_proxy.completion.request import Caller, Snippet
from copilot_proxy.config.optimizations import ALL_OPTIMIZATIONS
from copilot_proxy.engines.base import Sampling
from copilot_proxy.prompt import window
from copilot_proxy.prompt.window import UNLIMITED, Budget
from copilot_proxy.sessions import session
from tests.completion.oracle import Oracle, answer, request, settle

pytestmark = pytest.mark.anyio

SPEED, FIRST, FULL = 1000, 400, 3200  # the oracle's tokens are bytes
WARM = Sampling(temperature=1)
LINES = [f"value_{number} = {number}\n" for number in range(2000)]


def text(start, end):
    return "".join(LINES[start:end]) + "v"


async def shown(completer, *arguments, **options):
    # A warm draw is never answered from an earlier prompt.
    completion = await answer(
        completer, request(*arguments, sampling=WARM, min_confidence=0, **options)
    )
    await settle()
    return completion.prompt_seen.shown


async def test_a_new_file_is_answered_from_a_short_window_and_then_from_a_long_one():
    engine = Oracle(speed=SPEED)
    completer = Completer(engine)
    assert 0.9 * FIRST < len((await shown(completer, text(0, 500))).prefix) <= FIRST
    [reading] = [job for job in engine.jobs if not job.max_new_tokens]
    assert reading.is_background
    assert 0.7 * FULL < len((await shown(completer, text(0, 500) + "z")).prefix) <= FULL
    assert engine.real_jobs[-1].prompt_ids[:2000] == reading.prompt_ids[:2000]


async def test_a_small_file_is_shown_whole_and_a_larger_one_soon():
    completer = Completer(Oracle(speed=SPEED))
    assert (await shown(completer, text(0, 20))).prefix == text(0, 20)
    assert (await shown(completer, text(0, 40))).prefix == text(0, 40)
    assert (await shown(completer, text(0, 150))).prefix != text(0, 150)
    assert (await shown(completer, text(0, 151))).prefix == text(0, 151)


@pytest.mark.parametrize(
    ("budget", "caller"), [(0, Caller()), (0.4, Caller(wants_full_context=True))]
)
async def test_the_budget_can_be_waived(budget, caller):
    completer = Completer(Oracle(speed=SPEED), latency_budget=budget)
    assert (await shown(completer, text(0, 400), caller=caller)).prefix == text(0, 400)


@pytest.mark.parametrize(("is_still", "num_starts"), [(True, range(2, 7)), (False, range(90, 101))])
async def test_the_start_stays_still_while_the_clients_slides(is_still, num_starts):
    on = ALL_OPTIMIZATIONS if is_still else frozenset()
    completer, starts = Completer(Oracle(speed=SPEED), optimizations=on, latency_budget=0), set()
    for top in range(100, 200):
        prefix = (await shown(completer, text(top, top + 150))).prefix
        assert len(prefix) > 0.7 * len(text(top, top + 150))
        starts.add(prefix.partition("\n")[0])
    assert len(starts) in num_starts


async def test_the_next_window_is_read_before_the_client_slides_past_this_one():
    completer = Completer(Oracle(speed=SPEED))
    lengths = [len((await shown(completer, text(n, n + 150))).prefix) for n in range(100, 220)]
    assert min(lengths[3:]) > 1500


@pytest.mark.parametrize("names_editor", [True, False])
async def test_snippets_are_held_only_for_an_editor_that_names_itself(names_editor, monkeypatch):
    completer, caller = Completer(Oracle(speed=SPEED)), Caller(names_editor=names_editor)
    old, new = (Snippet("a.py", "old = 1"),), (Snippet("b.py", "new = 2"),)

    async def snippets_seen(snippets):
        for _ in range(2):
            parts = await shown(completer, text(0, 100), snippets=snippets, caller=caller)
        return parts.around.snippets

    assert await snippets_seen(old) == old
    assert await snippets_seen(new) == (old if names_editor else new)
    monkeypatch.setattr(window, "SNIPPET_SECONDS", 0)
    assert await snippets_seen(new) == new


async def test_a_suffix_that_is_read_on_every_key_is_kept_short():
    completer = Completer(Oracle(speed=SPEED, infill=True))
    for _ in range(2):
        parts = await shown(completer, text(0, 100), suffix="\n" + text(100, 400))
    assert (parts.prefix, parts.suffix) == (text(0, 100), "\n" + "".join(LINES[100:104]))


@pytest.mark.parametrize("seed", range(4))
async def test_the_model_sees_only_what_this_request_or_this_editor_sent(seed):
    chance, engine = random.Random(seed), Oracle(speed=SPEED, infill=True)
    completer, lines, cursor = Completer(engine), LINES[:600], 300
    callers = [
        Caller(owner=owner, editor_id=editor, names_editor=bool(editor))
        for owner in "ab"
        for editor in ("", "1", "2")
    ]
    for number in range(150):
        cursor = max(1, min(len(lines), cursor + chance.choice([0, 0, 1, 1, -1, -120, 120])))
        if chance.random() < 0.3:
            lines[chance.randrange(max(0, cursor - 100), cursor)] = f"edit_{number} = 0\n"
        prefix = "".join(lines[max(0, cursor - chance.choice([150, 150, 600])) : cursor])
        suffix, caller = "".join(lines[cursor:]), chance.choice(callers)
        mark = f"{caller}" if caller.names_editor else f"{number}"
        snippets = (Snippet(f"{number}.py", mark),)
        parts = await shown(completer, prefix, suffix=suffix, snippets=snippets, caller=caller)
        assert prefix.endswith(parts.prefix)
        assert suffix.startswith(parts.suffix)
        assert len(parts.prefix) >= min(len(prefix), FIRST / 3)
        assert {snippet.text for snippet in parts.around.snippets} <= {mark}
        assert len(engine.real_jobs[-1].prompt_ids) <= FULL


def test_an_engine_that_cannot_prefetch_gets_one_useful_window():
    budget = Budget(8000, 8000).for_typing(0.4, 100, prefetches=False)
    assert (budget.full_window, budget.uncached) == (1024, UNLIMITED)
    assert Budget(8000, 8000).for_typing(0.4, 10_000, prefetches=False).full_window == 4000


async def test_speed_is_learnt_from_long_prompts_alone(monkeypatch):
    engine = Oracle()  # whose every prefill takes a second
    clock = SimpleNamespace(perf_counter=lambda: len(engine.running), monotonic=time.monotonic)
    monkeypatch.setattr(session, "time", clock)
    completer = Completer(engine)
    await shown(completer, text(0, 5))
    long = text(1000, 1060)
    assert (await shown(completer, long)).prefix == long
    assert 0.35 * len(long) < len((await shown(completer, text(0, 500))).prefix) < 0.4 * len(long)

import asyncio
import random
from dataclasses import replace

import pytest

from copilot_proxy.completion.completer import Completer
from copilot_proxy.completion.request import Caller, Snippet
from copilot_proxy.engines.base import Sampling
from copilot_proxy.errors import EngineFailure
from copilot_proxy.sessions import generation
from tests.completion.oracle import Oracle, answer, finished, request, settle, until
from tests.scripted import ScriptedEngine

pytestmark = pytest.mark.anyio

WORDS = ["alpha", "(", "beta", ", ", "gamma", ")"]


def scripted(*script):
    engine = ScriptedEngine(*script or WORDS)
    return engine, Completer(engine)


async def test_typing_a_suggestion_and_taking_it_back_needs_no_model():
    engine, completer = scripted()
    for length in [*range(18), 9, 3]:
        typed, rest = "alpha(beta, gamma)"[:length], "alpha(beta, gamma)"[length:]
        completion = await answer(completer, request("x = " + typed))
        assert (completion.text, completion.is_typed_through) == (rest, length > 0)
    assert len(engine.jobs) == 1
    assert completion.usage.cached_tokens == completion.usage.prompt_tokens
    assert completion.prompt_seen.shown.prefix == "x = "


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"stops": (", ",)}, ("pha(beta", "stop")),
        ({"max_tokens": 2}, ("pha(", "length")),
        ({"suffix": "(beta, gamma)\n"}, ("pha", "stop")),
    ],
)
async def test_a_remembered_answer_meets_the_new_request(options, expected):
    engine, completer = scripted()
    await answer(completer, request("x = "))
    completion = await answer(completer, request("x = al", **options))
    assert (completion.text, completion.finish_reason, len(engine.jobs)) == (*expected, 1)


@pytest.mark.parametrize(
    "options",
    [
        {"caller": Caller(owner="other")},
        {"sampling": Sampling(temperature=0.3)},
        {"sampling": Sampling(logit_bias={1: 1})},
        {"num_choices": 2, "num_candidates": 2},
        {"raw": True},
        {"snippets": (Snippet("b.py", "y = 2"),)},
    ],
)
async def test_what_could_change_the_answer_asks_the_model(options):
    _, completer = scripted()
    await answer(completer, request("x = "))
    assert not (await answer(completer, request("x = al", **options))).is_typed_through


@pytest.mark.parametrize(("temperature", "is_kept"), [(0.2, True), (0.21, False)])
async def test_only_a_cool_draw_is_remembered(temperature, is_kept):
    _, completer = scripted()
    same = request("x = ", sampling=Sampling(temperature=temperature))
    await answer(completer, same)
    assert (await answer(completer, same)).is_typed_through == is_kept


async def test_a_plain_request_is_never_answered_from_memory():
    engine, completer = scripted()
    for _ in range(2):
        await answer(completer, replace(request("x = "), editor=None))
    assert len(engine.jobs) == 2


async def test_a_failed_run_is_not_used_again():
    engine, completer = scripted("alpha", EngineFailure("lost"))
    with pytest.raises(EngineFailure):
        await answer(completer, request("x = "))
    engine.script = ["pha", "!"]
    assert (await answer(completer, request("x = al"))).text == "pha!"


@pytest.mark.parametrize("is_editor", [True, False])
async def test_identical_requests_share_a_run_that_outlives_the_first(is_editor):
    engine = Oracle(background_work=False)
    completer, same = Completer(engine), request("x = ")
    same = same if is_editor else replace(same, editor=None)
    engine.gate.clear()
    completions = [await completer.start(same) for _ in range(3)]
    first, *others = (asyncio.ensure_future(text_of(completion)) for completion in completions)
    await settle()
    first.cancel()
    await settle()
    engine.gate.set()
    assert await asyncio.gather(*others) == [(await cold(same)).text] * 2
    assert len(engine.jobs) == 1


@pytest.mark.parametrize(("is_agreeing", "num_jobs"), [(True, 1), (False, 2)])
async def test_a_later_key_joins_a_run_that_has_written_nothing_yet(is_agreeing, num_jobs):
    engine = Oracle(background_work=False)
    completer, first = Completer(engine), request("w = ", stops=("\n",))
    key = (await cold(first)).text[0] if is_agreeing else "z"
    second = request("w = " + key, stops=("\n",), max_tokens=4)
    engine.gate.clear()
    tasks = [asyncio.ensure_future(text_of(await completer.start(r))) for r in (first, second)]
    await settle()
    engine.gate.set()
    assert await asyncio.gather(*tasks) == [(await cold(r)).text for r in (first, second)]
    assert len(engine.jobs) == num_jobs


@pytest.mark.parametrize("is_editor", [True, False])
async def test_only_an_editors_generation_outlives_its_request_and_not_for_long(
    is_editor, monkeypatch
):
    engine, asked = Oracle(), request("x = ")
    engine.gate.clear()
    asked = asked if is_editor else replace(asked, editor=None)
    task = asyncio.ensure_future(answer(Completer(engine), asked))
    await until(lambda: engine.running)
    monkeypatch.setattr(generation, "LINGER_SECONDS", 0.05 if is_editor else 600)
    task.cancel()
    await until(lambda: not engine.running)
    assert len(engine.jobs) == 1


async def hang_up_on(completer, asked):
    task = asyncio.ensure_future(answer(completer, asked))
    await settle()
    task.cancel()
    await settle()


@pytest.mark.parametrize(("is_agreeing", "num_jobs"), [(True, 1), (False, 2)])
async def test_the_next_key_takes_over_what_was_hung_up_on(is_agreeing, num_jobs, monkeypatch):
    monkeypatch.setattr(generation, "LINGER_SECONDS", 600)
    engine, first = Oracle(), request("w = ", stops=("\n",))
    completer = Completer(engine)
    engine.gate.clear()
    await hang_up_on(completer, first)
    assert engine.running == engine.jobs != []
    engine.gate.set()
    await settle()
    key = (await cold(first)).text[0] if is_agreeing else "z"
    second = request("w = " + key, stops=("\n",), max_tokens=1)
    assert (await answer(completer, second)).text == (await cold(second)).text
    await settle()
    assert (len(engine.jobs), engine.running) == (num_jobs, [])


async def test_a_generation_writes_only_so_much_for_nobody(monkeypatch):
    monkeypatch.setattr(generation, "LINGER_SECONDS", 600)
    engine, gate = ScriptedEngine(*map(str, range(500))), asyncio.Event()
    generate = engine.generate

    async def gated(job):
        await gate.wait()
        async for event in generate(job):
            yield event

    engine.generate = gated
    await hang_up_on(Completer(engine), request("w = ", max_tokens=500))
    gate.set()
    await settle()
    assert generation.LINGER_TOKENS <= engine.num_steps <= generation.LINGER_TOKENS + 2


async def text_of(completion):
    return (await finished(completion)).text


async def cold(request, **abilities):
    engine = Oracle(background_work=False, **abilities)
    return await answer(Completer(engine, optimizations=frozenset()), request)


@pytest.mark.parametrize("infill", [False, True])
@pytest.mark.parametrize("seed", range(6))
async def test_whatever_came_before_an_answer_is_the_one_that_a_cold_server_gives(seed, infill):
    chance, engine = random.Random(seed), Oracle(infill=infill)
    completer = Completer(engine)
    prefix, suffix, suggestion, checks, num_typed_through = "x = ", "", "", [], 0

    async def check(asked, task):
        expected, completion = await cold(asked, infill=infill), await task
        assert completion.text == expected.text
        assert completion.finish_reason == expected.finish_reason
        assert completion.usage.completion_tokens == expected.usage.completion_tokens
        return completion

    for _ in range(120):
        match chance.choices(["type", "typo", "back", "above", "below"], [12, 2, 2, 1, 1])[0]:
            case "type":
                prefix += suggestion[: chance.choice([1, 1, 3, 99])] or "\n"
            case "typo":
                prefix += chance.choice("abz ")
            case "back":
                prefix = prefix[:-1] or "x"
            case "above":
                prefix = chance.choice(["a", "b\n"]) + prefix[chance.randrange(2) :]
            case "below":
                suffix = chance.choice(["", ")\n", "\nab\n", " cd\n"])
        asked = request(
            prefix,
            suffix=suffix,
            stops=chance.choice([(), ("\n",), ("b ", "c")]),
            max_tokens=chance.choice([1, 3, 20]),
            caller=Caller(is_speculative=chance.random() < 0.2),
        )
        task = asyncio.ensure_future(finished(await completer.start(asked)))
        for _ in range(chance.randrange(40)):
            await asyncio.sleep(0)
        fate = chance.choices(["awaited", "overlapped", "cancelled"], [6, 2, 2])[0]
        suggestion = (await cold(request(prefix, suffix=suffix), infill=infill)).text
        if fate == "cancelled":
            task.cancel()
        elif fate == "overlapped":
            checks.append(check(asked, task))
        else:
            num_typed_through += (await check(asked, task)).is_typed_through
    await asyncio.gather(*checks)
    await completer.close()
    await settle()
    assert num_typed_through > 10
    assert engine.running == []

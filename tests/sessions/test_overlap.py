"""Keystrokes that are planned at the same time, on threads, lose nothing of each other's."""

import asyncio
import threading

import pytest

from copilot_proxy.completion.completer import LARGEST_PLANNED_IN_PLACE, Completer
from copilot_proxy.engines.base import Sampling
from copilot_proxy.prompt.layout import Layout
from tests.completion.oracle import Oracle, answer, finished, request, settle, until

pytestmark = pytest.mark.anyio

LINES = [f"value_{number} = {number}\n" for number in range(3000)]


def keystroke(start, end):
    text = "".join(LINES[start:end]) + "v"
    assert len(text) > LARGEST_PLANNED_IN_PLACE
    return request(text, sampling=Sampling(temperature=1))  # never answered from an earlier one


def shown(completion):
    return completion.prompt_seen.shown.prefix


@pytest.fixture
def planning(monkeypatch):
    """Once armed, the next thread that lays out a prompt waits until it is released."""
    armed, held, released = (threading.Event() for _ in range(3))
    lay_out = Layout.lay_out

    def held_lay_out(layout, parts):
        if armed.is_set() and not held.is_set():
            held.set()
            assert released.wait(30)
        return lay_out(layout, parts)

    monkeypatch.setattr(Layout, "lay_out", held_lay_out)
    return armed, held, released


async def test_a_prefill_that_ends_while_a_keystroke_is_planned_is_remembered(planning):
    armed, held, released = planning
    completer = Completer(Oracle(speed=1000))
    first = await completer.start(keystroke(0, 600))
    armed.set()
    elsewhere = asyncio.ensure_future(completer.start(keystroke(2000, 2600)))
    await until(held.is_set)
    await finished(first)
    await settle()  # its full window is prefetched
    released.set()
    await elsewhere
    assert len(shown(await answer(completer, keystroke(0, 601)))) > 4 * len(shown(first))


async def test_both_of_two_overlapping_keystrokes_keep_their_window(planning):
    armed, held, released = planning
    completer = Completer(Oracle(speed=1000, background_work=False))
    armed.set()
    first = asyncio.ensure_future(completer.start(keystroke(0, 600)))
    await until(held.is_set)
    second = asyncio.ensure_future(completer.start(keystroke(2000, 2600)))
    await asyncio.wait([second], timeout=0.2)  # it either overtakes the first or waits its turn
    released.set()
    for start, earlier in zip((0, 2000), await asyncio.gather(first, second), strict=True):
        later = await completer.start(keystroke(start, start + 603))
        assert shown(later).startswith(shown(earlier))

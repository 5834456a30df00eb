"""Zed's `zeta` and `sweep` formats."""

from dataclasses import replace

import pytest

from copilot_proxy.edits.layouts.base import Change, Rewrite
from copilot_proxy.edits.layouts.sweep import Sweep
from copilot_proxy.edits.layouts.zeta import Zeta1, Zeta2, Zeta21
from tests.scripted import ScriptedEngine, serving

BEFORE = "def total(items):\n    return sum(items)\n"
RENAMED = Rewrite(
    path="cart.py",
    above="",
    region="def total(rows):\n    return sum(items)\n",
    below="",
    cursor=len("def total(rows"),
    changes=[Change("cart.py", "def total(items):\n", "def total(rows):\n")],
    earlier_region=BEFORE,
)
FIXED = "def total(rows):\n    return sum(rows)\n"
REPLIES = {
    Sweep: FIXED.rstrip(),
    Zeta1: f"<|editable_region_start|>\n{FIXED}<|editable_region_end|>",
    Zeta2: f"{FIXED}>>>>>>> UPDATED\n",
    Zeta21: f"<|marker_1|>{FIXED}<|marker_2|>",
}


def ask(engine, prompt, **fields):
    with serving(engine) as server:
        return server.http.post("/v1/completions", json={"prompt": prompt, **fields})


def text_of(response):
    assert response.status_code == 200, response.text
    assert response.json().keys() >= {"id", "object", "created", "model", "usage"}
    return response.json()["choices"][0]["text"]


@pytest.mark.parametrize("layout", REPLIES)
def test_any_model_answers_with_the_next_edit_and_never_cuts_the_region(layout):
    reply = ask(ScriptedEngine(), layout().prompt(RENAMED), max_tokens=8)
    assert text_of(reply) == REPLIES[layout]


def test_an_edit_outside_the_region_is_not_made():
    task = replace(RENAMED, region="def total(rows):\n", below="    return sum(items)\n")
    assert text_of(ask(ScriptedEngine(), Zeta2().prompt(task))) == Zeta2().reply(task, task.region)


def test_where_no_edit_follows_the_cursors_line_is_completed(embedded_server):
    task = replace(RENAMED, region="import numpy as\n", cursor=15, changes=[])
    reply = embedded_server.http.post("/v1/completions", json={"prompt": Zeta2().prompt(task)})
    assert text_of(reply) == "import numpy as np\n>>>>>>> UPDATED\n"


def test_a_model_that_knows_the_layout_gets_the_prompt_with_its_control_tokens():
    engine = ScriptedEngine("x = 1\n", ">>>>>>> UPDATED", name="zeta-2", markers=["<[fim-middle]>"])
    prompt = Zeta2().prompt(RENAMED)
    assert text_of(ask(engine, prompt)) == "x = 1\n>>>>>>> UPDATED\n"
    assert engine.prompt_seen() == prompt.replace("<[fim-middle]>", "«<[fim-middle]>»")
    assert engine.jobs[-1].sampling.is_greedy


@pytest.mark.parametrize(
    "script",
    [["x"] * 1000, ["<|fim_middle|>\n" * 9], ["x\n"], ["NO_EDITS"]],
    ids=["cut off", "leaks a marker", "deletes much", "says so"],
)
def test_a_reply_that_cannot_be_trusted_changes_nothing(script):
    task = replace(RENAMED, region=RENAMED.region * 4)
    reply = ask(ScriptedEngine(*script, name="zeta-2"), Zeta2().prompt(task))
    assert text_of(reply) == Zeta2().reply(task, task.region)


def test_a_stream_is_refused():
    reply = ask(ScriptedEngine(), Zeta2().prompt(RENAMED), stream=True)
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, "stream")

"""No model that is trained for edits can be had here, so these hold the layouts to their texts."""

from dataclasses import replace

import pytest

from copilot_proxy.edits.layouts.base import Change, Rewrite
from copilot_proxy.edits.layouts.detection import layout_of_model, read_prompt
from copilot_proxy.edits.layouts.sweep import Sweep, SweepWithCursor
from copilot_proxy.edits.layouts.zeta import Zeta1, Zeta2, Zeta21

TASK = Rewrite(
    path="a.py",
    above="top\n",
    region="def f(b):\n    return a\n",
    below="end\n",
    cursor=7,
    changes=[Change("a.py", "top\ndef f(a):\n", "top\ndef f(b):\n")],
    earlier_region="def f(a):\n    return a\n",
)
NEW = "def f(b):\n    return b\n"
MARKED = "def f(b<|user_cursor|>):\n    return a\n"
HUNK = "@@ -1,2 +1,2 @@\n top\n-def f(a):\n+def f(b):\n"
SEED = (
    "<[fim-suffix]>end\n<[fim-prefix]><filename>edit_history\n"
    f"--- a/a.py\n+++ b/a.py\n{HUNK}\n<filename>a.py\ntop\n"
)
PROMPTS = {
    Sweep: "<|file_sep|>a.py.diff\noriginal:\ntop\ndef f(a):\nupdated:\ntop\ndef f(b):\n"
    "<|file_sep|>original/a.py\ndef f(a):\n    return a\n"
    "<|file_sep|>current/a.py\ndef f(b):\n    return a\n<|file_sep|>updated/a.py\n",
    SweepWithCursor: "<|file_sep|>a.py\ntop\ndef f(a):\n    return a\nend\n"
    "<|file_sep|>a.py:1:2\noriginal:\ntop\ndef f(a):\nupdated:\ntop\ndef f(b):\n"
    "<|file_sep|>original/a.py:1:3\ndef f(a):\n    return a\n"
    "<|file_sep|>current/a.py:1:3\ndef f(b<|cursor|>):\n    return a\n"
    "<|file_sep|>updated/a.py:1:3\n",
    Zeta1: f"cursor location.\n\n### User Edits:\n\nUser edited a.py:\n```diff\n{HUNK}\n```\n\n"
    "### User Excerpt:\n\n```a.py\ntop\n<|editable_region_start|>\n"
    "def f(b<|user_cursor_is_here|>):\n    return a\n<|editable_region_end|>\nend\n```\n\n"
    "### Response:\n",
    Zeta2: f"{SEED}<<<<<<< CURRENT\n{MARKED}=======\n<[fim-middle]>",
    Zeta21: f"{SEED}<|marker_1|>{MARKED}<|marker_2|>\n<[fim-middle]>",
}


@pytest.mark.parametrize("layout", PROMPTS)
def test_the_prompt(layout):
    assert layout().prompt(TASK).split("into account the ")[-1] == PROMPTS[layout]


@pytest.mark.parametrize("layout", [Sweep, Zeta1, Zeta2, Zeta21])
def test_a_prompt_is_read_back(layout):
    found, task = read_prompt(layout().prompt(TASK))
    lacking = {"above": "", "below": ""} if layout is Sweep else {"earlier_region": ""}
    assert (type(found), task) == (layout, replace(TASK, **lacking))


@pytest.mark.parametrize("layout", PROMPTS)
@pytest.mark.parametrize("region", [NEW, TASK.region])
def test_a_reply_is_read_back(layout, region):
    reply = layout().reply(TASK, region).partition(layout.stop)[0]
    assert layout().read_reply(TASK, reply) == region


def test_zeta_21_may_rewrite_one_block_of_several():
    prompt = PROMPTS[Zeta21].replace("marker_2", "marker_3").replace("):\n  ", "):\n<|marker_2|>  ")
    layout, task = read_prompt(prompt)
    assert task.region == TASK.region
    assert layout.read_reply(task, "<|marker_2|>    return b\n<|marker_3|>") == NEW
    assert layout.reply(task, NEW) == f"<|marker_1|>{NEW}<|marker_3|>"
    assert layout.read_reply(task, "<|marker_2|>    return b\n") is None


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("sweep-next-edit-1.5b.q8_0.v2", Sweep),
        ("sweepai/sweep-next-edit-0.5B", SweepWithCursor),
        ("zed-industries_zeta-Q4_K_M", Zeta1),
        ("zed-industries/zeta-2", Zeta2),
        ("zeta-2.1.Q4_K_M", Zeta21),
        ("gazeta-7b", type(None)),
        ("smollm2-135m", type(None)),
    ],
)
def test_a_model_is_known_by_its_name(name, layout):
    assert type(layout_of_model(name)) is layout

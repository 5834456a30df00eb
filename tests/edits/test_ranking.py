"""With the fitted weights, the plain cases must be offered, and the doubtful ones must not."""

import pytest

from copilot_proxy.edits.ranking import WEIGHTS
from tests.edits.scenes import offered, ranked

USES = "".join(f"    check_{n}(items)\n" for n in range(8))
TILL = "from cart import total_price\n\n\ndef charge(order):\n    return total_price(order)\n"


@pytest.mark.parametrize(
    ("marked", "new"),
    [
        ("def total(«items→rows»):\n    return sum(items)\n", "    return sum(rows)"),
        (f"def total(«items→rows»):\n{USES}", "    check_0(rows)"),
        (
            "def total(«items→rows»):\n    '''Add.'''\n\n    tax = 1\n    n = len(items)\n"
            f"{USES}\n\ndef other(rows, items):\n{USES}",
            "    n = len(rows)",
        ),
        ("def «total_price→total_cost»(x):\n    pass\n", "    return total_cost(order)"),
        ("import os\n\n\ndef f():\n    «→print(json.dumps(os.environ))»\n", "import json"),
        ("def f(x):\n«→    if x:\n»    run(x)\n", "        run(x)"),
    ],
)
def test_it_is_offered(marked, new):
    assert offered(marked, project={"till.py": TILL}).new == (new,)


@pytest.mark.parametrize(
    "marked",
    [
        "def f(«items→rows»):\n    pass\n\n\ndef g(items):\n    return items\n",
        "def f(«items→rows»):\n    pass\n\n\ndef g(a, b):\n    return a.items()\n",
        "def f(a, b):\n    show(«a→b»)\n    c = 1\n    return a + b + c\n",
    ],
)
def test_another_thing_of_the_same_name_is_left_alone(marked):
    assert offered(marked) is None


def test_a_refusal_counts_against_the_same_change_elsewhere():
    marked = f"def total(«items→rows»):\n{USES}"
    first, second, *_ = ranked(marked)
    after, *_ = ranked(marked, refused=frozenset([first.candidate.edit.id]))
    assert after.candidate.edit == second.candidate.edit
    assert after.chance < second.chance


def test_each_weight_is_for_evidence_that_its_source_gives():
    for _, candidate in ranked(f"def total(«items→rows»):\n{USES}"):
        assert candidate.evidence.keys() == WEIGHTS[candidate.source].keys()

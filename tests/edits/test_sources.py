"""What each source proposes. Whether it is likely enough to be offered is in test_ranking.py."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from copilot_proxy.edits.ranking import propose
from copilot_proxy.edits.request import EditRequest, Snapshot
from copilot_proxy.edits.scene import Scene
from tests.edits.scenes import after, ranked

WANTED = re.compile("⟦(.*?)→(.*?)⟧", re.S)

# `«old→new»` is what the user did, and `⟦old→new⟧` is the source's likeliest candidate.
CASES = {
    "a parameter's use": (
        "rename",
        "a.py",
        "def f(«a→b»):\n    return ⟦a→b⟧\n\n\ndef g(a):\n    a\n",
    ),
    "not the keyword": ("rename", "a.py", "def f(«size→n»):\n    g(size=⟦size→n⟧)\n"),
    "an attribute, not its namesake": (
        "rename",
        "a.py",
        "class A:\n    def f(self):\n        self.«size→n» = 0\n\n"
        "    def g(self, size):\n        self.⟦size→n⟧ += size\n",
    ),
    "the same change": (
        "similar-line",
        "a.py",
        'name = row["name"]«→.strip()»\ncity = row["city"]⟦→.strip()⟧\n',
    ),
    "with the line's own names": (
        "similar-line",
        "a.go",
        "func f() {\n\topts.width = «width→max(width, 1)»\n"
        "\topts.height = ⟦height→max(height, 1)⟧\n}\n",
    ),
    "the same deletion": (
        "similar-block",
        "a.py",
        'def a():\n«    print("here")\n→»    run(1)\n\n\n'
        'def b():\n⟦    print("here")\n→⟧    run(2)\n',
    ),
    "a line that used what was deleted": (
        "leftover",
        "a.go",
        "type T struct {\n\tname string\n«\tretries int\n→»}\n\n"
        "func f(t T) {\n⟦\tt.retries = 0\n→⟧\trun(t)\n}\n",
    ),
    "a new parameter": (
        "argument",
        "a.py",
        'def send(to«→, retries»):\n    pass\n\n\ndef f(retries):\n    send("é"⟦→, retries⟧)\n',
    ),
    "an argument on a line of its own": (
        "argument",
        "a.rs",
        "fn f() {\n    send(a, «→true, »b);\n"
        "    send(\n        c,\n⟦→        true,\n⟧        d,\n    );\n}\n",
    ),
    "a module of Python's": (
        "missing-import",
        "a.py",
        "import io\n⟦→import json\n⟧import os\n\nx = «os→json.dumps(os, io)»\n",
    ),
    "a first import": (
        "missing-import",
        "a.py",
        '"""Prices."""\n\n⟦→from decimal import Decimal\n⟧x = «1→Decimal(1)»\n',
    ),
    "an export that joins a list": (
        "missing-import",
        "a.ts",
        "import { a, ⟦→buy, ⟧c } from './shop'\n\nrun(«a, c→buy(a, c)»)\n",
    ),
    "a Go package": (
        "missing-import",
        "a.go",
        'package a\n\nimport (\n\t"fmt"\n⟦→\t"strings"\n⟧\t"time"\n)\n\n'
        "var x = «1→strings.ToUpper(y)»\n",
    ),
    "under a new condition": (
        "indentation",
        "a.py",
        "def f(x):\n«→    if x:\n»⟦→    ⟧    run(x)\n    stop()\n",
    ),
    "with tabs, once a condition is gone": (
        "indentation",
        "a.go",
        "func f() {\n\tstart()\n«\tif x {\n→»⟦\t→⟧\trun(x)\n\t}\n}\n",
    ),
}
PROJECT = {
    "b.py": "from decimal import Decimal\n",
    "shop.ts": "export function buy() {}\n",
    "b.go": 'package a\n\nimport "strings"\n',
}


@pytest.mark.parametrize(("source", "path", "marked"), CASES.values(), ids=list(CASES))
def test_the_likeliest_candidate(source, path, marked):
    typed = WANTED.sub(r"\1", marked)
    candidates = (each.candidate for each in ranked(typed, path, PROJECT))
    edit = next(each.edit for each in candidates if each.source == source)
    lines = after(typed).split("\n")
    lines[edit.line : edit.line + len(edit.old)] = edit.new
    assert (edit.path, "\n".join(lines)) == (path, after(WANTED.sub(r"\2", marked)))


@pytest.mark.parametrize(
    "marked",
    [
        "def f(a«→, b=1»):\n    pass\n\n\nf(1)\n",
        "«→json = {}\nprint(json.get(1))\n»",
    ],
)
def test_nothing_is_proposed(marked):
    assert ranked(marked) == []


PIECES = [
    "import os",
    "f(a, b)",
    "f(a)",
    "def f(a):",
    "    a = os.é",
    "\t}",
    "if x {",
    "",
    "'",
    "(",
]
files = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("\n".join)


@given(files, files, files, st.sampled_from(["a.py", "a.go", "a.ts", "a.rs", "a.txt"]), st.data())
def test_every_candidate_replaces_lines_that_are_there(first, second, text, path, data):
    line = data.draw(st.integers(0, text.count("\n")))
    history = [Snapshot(path, first), Snapshot(path, second)]
    request = EditRequest(path=path, line=line, texts={path: text}, history=history)
    for edit in (each.edit for each in propose(Scene(request, lambda word: {}))):
        assert tuple(text.split("\n")[edit.line :][: len(edit.old)]) == edit.old != edit.new

import asyncio
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from copilot_proxy.clients.bench.commits.diff import edits_between, is_on_shortest_way
from copilot_proxy.clients.bench.commits.figures import figures, summarise
from copilot_proxy.clients.bench.commits.person import CommitTally, Habits, Person, Suggestion
from copilot_proxy.clients.bench.commits.repository import Commit

LINES = ["", "}", "total = 0", "total = count + 1", "    total += item", "    return total", "é 😀"]
texts = st.lists(st.sampled_from(LINES), min_size=1, max_size=12).map("\n".join).map("{}\n".format)

CART = Commit(
    "sha",
    {"a.py": "def add(items):\n    old()\n    return sum(items)\n", "b.py": "add(items=[1])\n"},
    {
        "a.py": "def add(rows):\n    return sum(rows)\ndef log():\n    print(1)\n",
        "b.py": "add(rows=[1])\n",
    },
)


class SilentEditor:
    def __init__(self, commit, ghosts=(), offers=()):
        self.commit, self.texts = commit, dict(commit.before)
        self.ghosts, self.offers, self.answers = iter(ghosts), iter(offers), []

    def open(self, path, text):
        assert self.texts[path] == text

    def replace(self, path, start, end, text):
        self.texts[path] = self.texts[path][:start] + text + self.texts[path][end:]

    async def ghost_text(self, path, cursor):
        return Suggestion(path, cursor, cursor, next(self.ghosts, ""))

    async def next_edit(self, path, cursor):
        return next(self.offers, None)

    async def answer(self, *, accepts):
        self.answers.append(accepts)

    async def pause(self):
        pass


class Oracle(SilentEditor):
    """Knows the commit. It types the first edit as ghost text, and offers all the others."""

    def __init__(self, commit):
        path = next(iter(commit.before))
        first, *others = edits_between(commit.before[path], commit.after[path])
        typed = first.inserted[:-1].lstrip(" ") if first.kind == "insertion" else first.inserted
        edits = [(path, edit, len(first.inserted) - len(first.removed)) for edit in others] + [
            (other, edit, 0)
            for other in list(commit.before)[1:]
            for edit in edits_between(commit.before[other], commit.after[other])
        ]
        offers = [
            Suggestion(
                path, e.start + shift, e.start + shift + len(e.removed), e.inserted, "oracle"
            )
            for path, e, shift in reversed(edits)
        ]
        super().__init__(commit, [typed], offers)


def make(commit, editor, **habits):
    tally = asyncio.run(Person(commit, editor, Habits(**habits)).make_commit())
    assert editor.texts == commit.after
    return tally


def test_a_diff_is_changes_insertions_and_deletions():
    edits = edits_between(CART.before["a.py"], CART.after["a.py"])
    assert [(e.kind, e.removed, e.inserted, e.keys_by_hand) for e in edits] == [
        ("change", "items", "rows", 4 + 1 + 4),
        ("deletion", "    old()\n", "", 4 + 1),
        ("change", "items", "rows", 4 + 1 + 4),
        ("insertion", "", "def log():\n    print(1)\n", 4 + 1 + 10 + 1 + 8),
    ]


def test_a_new_block_begins_at_its_first_line():
    old, block = "a {\n  x\n}\n", "b {\n  x\n}\n"
    assert [edit.inserted for edit in edits_between(old + "end\n", old + block + "end\n")] == [
        block
    ]


@given(texts, texts, st.booleans())
def test_with_no_help_the_commit_is_made_and_nothing_is_saved(old, new, upwards):
    commit = Commit("sha", {"a.py": old, "b.py": "a\n"}, {"a.py": new, "b.py": "b\n"})
    tally = make(commit, SilentEditor(commit), works_upwards=upwards)
    assert tally.keys == tally.keys_by_hand
    assert figures([tally])["offered"] == 0


@given(texts, texts.map(lambda text: text + "last = 1\n"))
def test_an_oracle_scores_100_percent(old, new):
    commit = Commit("sha", {"a.py": old, "b.py": "a = 1\n"}, {"a.py": new, "b.py": "a = 2\n"})
    tally = make(commit, Oracle(commit))
    got = figures([tally])
    assert got["offered"] == got["finished_by_offers"] == got["offers_right"] == 1
    assert all(tally.ghost_texts)
    # The first edit is reached, begun and taken with one Tab. Each later one costs two keys.
    assert tally.keys.total() <= 4 + 1 + 1 + 2 * tally.num_later_edits


def test_tab_takes_only_ghost_text_that_is_wholly_right_and_saves_a_key():
    commit = Commit("sha", {"a.py": "x\n"}, {"a.py": "x\nif abc:\n    run()\n"})
    editor = SilentEditor(commit, ghosts=["if abd", "f", " abc:\n  ", "run()", " # done"])
    tally = make(commit, editor)
    assert tally.keys == {"insertion": 4 + 1 + 2 + 1 + 1}
    assert tally.ghost_texts == [False, True, True, False]
    assert editor.answers == [True, True]


@pytest.mark.parametrize(
    "offer", [Suggestion("a.py", 0, 3, "fn"), Suggestion("elsewhere.py", 0, 1, "rows")]
)
def test_a_wrong_offer_is_refused_and_counted(offer):
    editor = SilentEditor(CART, offers=[offer])
    tally = make(CART, editor, uses_ghost_text=False)
    assert (editor.answers, figures([tally])["offers_right"]) == ([False], 0)
    assert tally.keys == tally.keys_by_hand


def test_a_source_that_offers_in_one_commit_has_an_interval_from_zero():
    once = CommitTally("a", num_later_edits=1, offered=Counter(rename=1), offers=[("rename", True)])
    summary = summarise([once, *[CommitTally("b", num_later_edits=1)] * 3])
    assert (summary["offered:rename_low"], summary["offered:rename"]) == (0, 0.25)


def test_an_edit_that_takes_two_offers_counts_once():
    commit = Commit("sha", {"a.py": "a = 1\nfind(a, a)\n"}, {"a.py": "b = 1\nfind(b, b)\n"})
    offers = [Suggestion("a.py", 11, 12, "b"), Suggestion("a.py", 14, 15, "b")]
    got = figures([make(commit, SilentEditor(commit, offers=offers))])
    assert got["offered"] == got["finished_by_offers"] == got["offers_right"] == 1


@pytest.mark.parametrize(
    ("step", "is_right"), [("f(b, a)", True), ("f(c, a)", False), ("f(a, a)", False), ("", False)]
)
def test_the_shortest_way(step, is_right):
    assert is_on_shortest_way("f(a, a)", step, "f(b, b)") == is_right

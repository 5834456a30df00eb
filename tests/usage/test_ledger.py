"""What an editor's requests and events add up to."""

from collections import Counter
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from copilot_proxy.usage import ledger as ledger_module
from copilot_proxy.usage.ledger import Ledger
from copilot_proxy.usage.store import MEASURES

FILE = "import statistics\n\n\ndef report(values):\n    total = "
GHOST = "sum(values)"


class Desk:
    def __init__(self):
        self.ledger, self._ids = Ledger(), map(str, count())

    def ask(self, prefix, text="", *, owner="", editor_id="e", **more):
        """With no text, the editor hangs up or is told nothing."""
        answer = self.ledger.note_request(
            next(self._ids), {0: text}, owner=owner, editor_id=editor_id, prefix=prefix, **more
        )
        self.ledger.note_sent(answer)
        return answer.id

    def report(self, event, completion_id, *, owner="", **more):
        self.ledger.note_event(event, completion_id, owner=owner, **more)

    @property
    def totals(self):
        """Shown, accepted, inferred and characters saved."""
        totals = Counter()
        for cell, number in self.ledger.unsaved.items():
            totals[cell.measure] += number
        return tuple(totals[measure] for measure in MEASURES[:4])


@pytest.fixture
def desk():
    return Desk()


@pytest.mark.parametrize(
    ("following", "totals"),
    [
        (FILE + GHOST, (1, 1, 1, 11)),
        (FILE + GHOST + "\n    return to", (1, 1, 1, 11)),
        (FILE + "sum(", (1, 0, 0, 0)),
        (FILE + "sum(numbers)", (1, 0, 0, 0)),
        (FILE[:-1], (1, 0, 0, 0)),
        ("other = " + GHOST, (1, 0, 0, 0)),
    ],
)
def test_acceptance_is_read_from_the_next_request_and_only_once(desk, following, totals):
    desk.ask(FILE, GHOST)
    desk.ask(following)
    desk.ask(following)
    assert desk.totals == totals


def test_a_window_that_slides_and_windows_line_ends_hide_nothing(desk):
    long = (FILE + "0\n") * 9 + FILE
    desk.ask(long.replace("\n", "\r\n"), "[\r\n    1]")
    desk.ask((long + "[\n    1]")[40:].replace("\n", "\r\n"))
    assert desk.totals == (1, 1, 1, 8)


@given(st.text("ab (", min_size=2, max_size=9).map("x{}y".format), st.data())
def test_typing_through_a_suggestion_shows_it_once_and_saves_only_the_rest(ghost, data):
    desk, num_typed = Desk(), data.draw(st.integers(0, len(ghost) - 1))
    for at in range(num_typed + 1):
        is_answered = at == 0 or data.draw(st.booleans())
        desk.ask(FILE + ghost[:at], ghost[at:] if is_answered else "")
    desk.ask(FILE + ghost)
    rest = len(ghost) - num_typed
    assert desk.totals == ((1, 1, 1, rest) if rest > 1 else (1, 0, 0, 0))


@pytest.mark.parametrize("ahead", [{"is_ahead": True}, {"may_be_ahead": True}])
def test_a_request_that_thinks_ahead_proves_only_what_it_has_left_behind(desk, ahead):
    second, third = "\n    return total", "\n\nreport([])"
    desk.ask(FILE, GHOST)
    desk.ask(FILE + GHOST, second, **ahead)
    assert desk.totals == (1, 0, 0, 0)
    desk.ask(FILE + GHOST + second, third, **ahead)
    assert desk.totals == (2, 1, 1, 11)
    desk.ask(FILE + GHOST + ";")
    assert desk.totals == (2, 1, 1, 11)


@pytest.mark.parametrize("assumed", ["sum(", "something else"])
def test_an_answer_fetched_ahead_leaves_the_screen_alone_whatever_it_assumed(desk, assumed):
    desk.ask(FILE, GHOST)
    desk.ask(FILE + assumed, "next", is_ahead=True)
    desk.ask("nothing is on the screen", "next", editor_id="another", is_ahead=True)
    assert desk.totals == (1, 0, 0, 0)
    desk.ask(FILE + GHOST)
    assert desk.totals[1:] == (1, 1, 11)


@pytest.mark.parametrize(
    ("event", "totals"), [("select", (2, 2, 0, 22)), ("dismiss", (2, 0, 0, 0))]
)
def test_the_same_text_is_a_new_suggestion_once_it_has_left_the_screen(desk, event, totals):
    for _ in range(2):
        desk.report(event, desk.ask(FILE, GHOST))
    assert desk.totals == totals


@pytest.mark.parametrize("is_event_first", [True, False])
def test_an_event_and_the_next_request_count_as_one_in_either_order(desk, is_event_first):
    id_ = desk.ask(FILE, GHOST)
    steps = [lambda: desk.report("select", id_), lambda: desk.ask(FILE + GHOST)]
    for step in [*steps[:: 1 if is_event_first else -1], steps[0]]:
        step()
    assert desk.totals == (1, 1, 0, 11)


def test_an_editor_that_reports_is_believed_and_its_neighbour_is_still_inferred(desk):
    id_ = desk.ask("a = ", "first")
    desk.report("view", id_)
    desk.report("dismiss", id_)
    desk.ask(FILE, GHOST)
    desk.ask(FILE + GHOST)
    assert desk.totals == (1, 0, 0, 0)
    desk.ask(FILE, GHOST, editor_id="another")
    desk.ask(FILE + GHOST, editor_id="another")
    assert desk.totals == (2, 1, 1, 11)


def test_parts_of_one_suggestion_add_up_to_one_acceptance(desk):
    id_ = desk.ask(FILE, GHOST)
    for so_far in 3, 4, 3:
        desk.report("select", id_, characters=so_far)
    assert desk.totals == (1, 1, 0, 4)
    desk.report("select", desk.ask(FILE + "sum(", "values)"), characters=10**9)
    assert desk.totals == (1, 1, 0, 11)


def test_a_program_that_is_no_editor_counts_only_by_its_events(desk):
    id_ = desk.ask(FILE, GHOST, editor_id=None)
    desk.ask(FILE + GHOST, editor_id=None)
    assert desk.totals == (0, 0, 0, 0)
    desk.report("select", id_)
    assert desk.totals == (1, 1, 0, 11)


def test_an_event_counts_only_for_a_text_that_its_owner_was_sent(desk):
    id_ = desk.ask(FILE, GHOST, owner="alice")
    desk.report("select", id_, owner="bob")
    desk.report("select", "never issued", owner="alice")
    desk.report("select", id_, owner="alice", choice_index=1)
    desk.report("select", desk.ask("x", "", owner="alice"), owner="alice")
    desk.ask(FILE + GHOST, owner="bob")
    assert desk.totals == (1, 0, 0, 0)


def test_only_the_latest_answers_and_editors_are_remembered(desk, monkeypatch):
    monkeypatch.setattr(ledger_module, "MAX_ANSWERS", 2)
    monkeypatch.setattr(ledger_module, "MAX_EDITORS", 2)
    oldest, kept, _ = (desk.ask(FILE, GHOST, editor_id=name) for name in "abc")
    desk.report("select", oldest)
    desk.report("select", kept)
    desk.ask(FILE + GHOST, editor_id="a")
    assert desk.totals == (3, 1, 0, 11)


@pytest.mark.parametrize(
    ("language", "path", "name"),
    [
        ("TypeScriptReact", "a.py", "typescript"),
        ("", "src/Main.RS", "rust"),
        ("plaintext", "deploy/Dockerfile", "dockerfile"),
        ("password = hunter2", "secret.plans", "other"),
    ],
)
def test_languages_come_from_a_fixed_list(desk, language, path, name):
    desk.ask(FILE, GHOST, language=language, path=path)
    assert [cell.language for cell in desk.ledger.unsaved] == [name]


def test_an_editor_that_says_that_it_reports_is_never_inferred(desk):
    for prefix in FILE, FILE + GHOST:
        desk.ask(prefix, GHOST, reported_events=["view", "select"])
    assert desk.totals == (0, 0, 0, 0)


def test_only_what_is_kept_counts(desk):
    id_ = desk.ask(FILE, GHOST)
    desk.report("select", id_)
    for kept, totals in (4, (1, 1, 0, 4)), (0, (1, 0, 0, 0)), (99, (1, 1, 0, 11)):
        desk.report("keep", id_, characters=kept)
        assert desk.totals == totals


def test_a_next_edit_is_shown_once_however_often_it_is_offered(desk):
    def offer(*events, owner=""):
        desk.ledger.note_edit("id", owner="", language="python", path="")
        for event in events:
            desk.report(event, "id", owner=owner, characters=0 if event == "keep" else None)
        return {cell.measure: number for cell, number in desk.ledger.unsaved.items()}

    assert offer("view", "select", owner="stranger") == {}
    assert offer("view") == offer("view") == {"edits_shown": 1}
    assert offer("select", "select") == {"edits_shown": 1, "edits_accepted": 1}
    assert offer("select", "keep") == {"edits_shown": 2, "edits_accepted": 1}

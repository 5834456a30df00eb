import asyncio
from pathlib import Path

import pytest

from copilot_proxy.clients.bench.figures import figures, summarise
from copilot_proxy.clients.bench.ghost import GhostLine
from copilot_proxy.clients.bench.passages import TypingPassage, typists_passages
from copilot_proxy.clients.bench.typist import Tally, TypingPace, Typist, request_at
from copilot_proxy.errors import ProxyError, SetupError

TEXT = "import os\nsize = len(os.name)\nprint(size)\nexit()\n"
PASSAGE = TypingPassage(Path("a.py"), TEXT, ((10, 29), (30, 41)))
QUICK = TypingPace(key=0.001, after_tab=0.001, before_line=0.001, before_file=0.001)


class FakeEditor:
    def __init__(self, answer):
        self.answer = answer
        self.prompts = []

    async def __aenter__(self):
        pass

    async def __aexit__(self, *_):
        pass

    async def ask(self, body):
        self.prompts.append(body["prompt"])
        return await self.answer(body["prompt"])


def type_with(answer, **options):
    editor = FakeEditor(answer)
    return asyncio.run(Typist(editor, QUICK, **options).type(PASSAGE)), editor


def test_ghost_text_stays_while_the_typing_agrees_and_counts_once():
    line = GhostLine("total = 1")
    line.show("total += 1", 0)
    for _ in "total ":
        assert line.press() == 1
        line.show(line.ghost, line.cursor)
    assert line.ghost == "+= 1"
    line.press()
    assert (line.ghost, line.verdicts) == ("", [False])


def test_tab_takes_only_a_whole_right_text_of_two_characters_or_more():
    line = GhostLine("abcdef")
    line.show("a", 0)
    assert (line.press(), line.verdicts) == (1, [])
    line.show("bcd \nwrong", 1)
    assert (line.press(), line.verdicts) == (3, [True])


def test_an_empty_answer_erases_and_a_late_one_shows_what_is_left_of_it():
    line = GhostLine("abcdef")
    line.show("abx", 0)
    line.show("", 0)
    assert line.press() == 1
    assert line.ghost == ""
    line.show("xbcd", 0)
    assert line.ghost == ""
    line.show("abcd", 0)
    assert (line.ghost, line.verdicts) == ("bcd", [False, True])


def test_a_server_that_knows_the_text_needs_one_tab_a_line():
    async def the_rest(prompt):
        return TEXT[len(prompt) :]

    tally, editor = type_with(the_rest)
    assert (tally.gains, tally.verdicts, tally.num_late) == ([19, 11], [True, True], 0)
    assert editor.prompts == [TEXT[:end] for end in (10, 29, 30, 41)]


@pytest.mark.parametrize(("hangs_up", "num_requests"), [(True, 32), (False, 2)])
def test_the_typist_never_waits(hangs_up, num_requests):
    tally, editor = type_with(lambda _: asyncio.Event().wait(), hangs_up=hangs_up)
    assert (tally.gains, tally.num_late, len(tally.waits)) == ([1] * 30, 30, 32)
    assert len(editor.prompts) == num_requests


def test_a_failing_server_ends_the_run():
    async def fail(_):
        raise ProxyError("answered 500")

    with pytest.raises(ProxyError, match="answered 500"):
        type_with(fail)


def test_the_lines_yet_to_be_typed_are_not_sent():
    request = request_at(PASSAGE, 10, 4)
    assert (request["prompt"], request["suffix"]) == ("import os\nsize", "\nexit()\n")


def test_the_figures_and_their_intervals():
    good = Tally(1, 0, [1, 9], [True, False], [0.01, 0.02])
    poor = Tally(1, 5, [1] * 10, [False, False], [0.03, 0.4])
    assert figures([good, poor]) == {
        "saved": 0.4,
        "right": 0.25,
        "wrong_a_line": 1.5,
        "late": 5 / 12,
        "characters_a_tab": 9,
        "median_ms": 30,
        "p90_ms": 400,
    }
    summary = summarise([good, poor])
    assert (summary["saved_low"], summary["saved_high"]) == (0, 0.8)
    assert summarise([good])["saved_low"] is None
    assert "characters_a_tab" not in summarise([poor])


def test_a_small_folder_gives_what_it_has(tmp_path):
    with pytest.raises(SetupError, match="needs 1 source files"):
        typists_passages(tmp_path, None, seed=0)
    (tmp_path / "a.py").write_text("# padding\n" * 100 + "x = f(100)\n" * 2)
    assert [len(each.lines) for each in typists_passages(tmp_path, None, seed=0)] == [2]
    assert sum(len(each.lines) for each in typists_passages(None, None, seed=0)) >= 145

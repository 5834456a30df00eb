"""The editor's text in the place of the disk's."""

import random

import pytest

from copilot_proxy.project.buffers import whole_file
from copilot_proxy.project.search import CursorText

LINES = [f"value_{number} = compute({number})\n" for number in range(300)]
SAVED = "".join(LINES)


def test_what_an_editor_did_not_send_is_taken_from_the_saved_file():
    sent = CursorText("".join(LINES[100:150]) + "new", "\n" + "".join(LINES[155:200]))
    whole = whole_file(sent, SAVED)
    assert whole[:2] == ("".join(LINES[:150]) + "new", "\n" + "".join(LINES[155:]))


@pytest.mark.parametrize("seed", range(60))
def test_deleted_lines_never_come_back(seed):
    chance = random.Random(seed)
    count = chance.randint(1, 15)
    first = chance.choice([0, len(LINES) - count, chance.randrange(len(LINES) - count)])
    edited = LINES[:first] + LINES[first + count :]
    # The editor sends all of its text, or so many lines on each side of the deletion.
    reach = chance.choice([20, 64, len(LINES)])
    cursor = chance.randrange(len(edited)) if reach == len(LINES) else first
    sides = edited[max(0, cursor - reach) : cursor], edited[cursor : cursor + reach]
    whole = whole_file(CursorText(*map("".join, sides)), SAVED)
    assert set((whole.prefix + whole.suffix).splitlines(keepends=True)) <= set(edited)

from hypothesis import given
from hypothesis import strategies as st

from copilot_proxy.edits.history import (
    MAX_EDIT_LINES,
    MAX_EDITS,
    MAX_FILE_LINES,
    MAX_LINE_LENGTH,
    Edit,
    recent_edits,
)
from copilot_proxy.edits.request import Snapshot

LINES = ["", "}", "total = 0", "total = count + 1", "    total += item", "    return total"]
texts = st.lists(st.sampled_from(LINES), min_size=1, max_size=10).map("\n".join)


def edits(*versions):
    return recent_edits([Snapshot("a", text) for text in versions[:-1]], {"a": versions[-1]})


def test_the_latest_comes_first_and_each_lies_where_its_lines_are_now():
    assert edits("a\nx = 1\n", "a\nx = 2\n", "top\nmore\na\nx = 2\n") == [
        Edit("a", 0, (), ("top", "more")),
        Edit("a", 3, ("x = 1",), ("x = 2",)),
    ]


def test_a_changed_line_is_taken_out_of_the_block_around_it():
    assert edits("total = 1\n", "log()\ntotal = 12\n") == [
        Edit("a", 1, ("total = 1",), ("total = 12",)),
        Edit("a", 0, (), ("log()",)),
    ]


def test_a_long_paste_is_no_edit_to_follow():
    assert edits("a\n", "a\n" + "b\n" * MAX_EDIT_LINES)
    assert not edits("a\n", "a\n" + "b\n" * (MAX_EDIT_LINES + 1))


def test_a_reformatted_file_a_long_line_and_a_long_file_give_no_edits():
    assert edits("a\nb\n" * MAX_EDITS, "a\nc\n" * MAX_EDITS)
    assert not edits("a\nb\n" * (MAX_EDITS + 1), "a\nc\n" * (MAX_EDITS + 1))
    assert edits("a", "b" * MAX_LINE_LENGTH)
    assert not edits("a", "b" * (MAX_LINE_LENGTH + 1))
    assert edits("a" + "\n" * MAX_FILE_LINES, "b" + "\n" * MAX_FILE_LINES)
    assert not edits("a\n" + "\n" * MAX_FILE_LINES, "b\n" + "\n" * MAX_FILE_LINES)


@given(texts, texts)
def test_taking_the_edits_back_gives_the_snapshot(old, new):
    lines = new.split("\n")
    for edit in edits(old, new):
        assert tuple(lines[edit.line : edit.stop]) == edit.new
        lines[edit.line : edit.stop] = edit.old
    assert "\n".join(lines) == old

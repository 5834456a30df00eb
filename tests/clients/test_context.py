"""What the language server sends: the text around a position, and passages of other files."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lsprotocol.types import Position

from copilot_proxy.clients.lsp.neighbours import Neighbours
from copilot_proxy.clients.lsp.positions import Sides, split_at

LINES = st.lists(st.text("aé🙂\t\f\x85\u2028"), min_size=1, max_size=4)
FILES = {
    f"{name}.py": f"def {name}_total({name}_count):\n    return {name}_count"
    for name in ("apple", "berry", "cherry", "damson")
}


@pytest.mark.parametrize(
    ("encoding", "codec", "unit"),
    [("utf-8", "utf-8", 1), ("utf-16", "utf-16-le", 2), ("utf-32", "utf-32-le", 4)],
)
@given(before=LINES, after=LINES, line_end=st.sampled_from(["\n", "\r\n", "\r"]))
def test_a_text_is_split_where_the_cursor_is(encoding, codec, unit, before, after, line_end):
    text = line_end.join(before) + line_end.join(after)
    position = Position(len(before) - 1, len(before[-1].encode(codec)) // unit)
    assert split_at(text, position, encoding) == (
        "\n".join(before),
        "\n".join(after),
    )


@pytest.mark.parametrize(("line", "prefix"), [(0, "a🙂"), (1, "a🙂\nb"), (7, "a🙂\nb")])
def test_a_position_past_an_end_means_that_end(line, prefix):
    assert split_at("a🙂\r\nb", Position(line, 99), "utf-16").prefix == prefix


@pytest.mark.parametrize(
    ("encoding", "character", "prefix"),
    [
        ("utf-16", 2, "a🙂"),
        ("utf-8", 4, "a🙂"),
        ("utf-16", 4, "a🙂\ud83d"),
        ("utf-8", 8, "a🙂\ud83d"),
    ],
)
def test_a_character_is_never_split_and_half_of_one_counts(encoding, character, prefix):
    assert split_at("a🙂\ud83d b", Position(0, character), encoding).prefix == prefix


def paths(neighbours, prefix, files=FILES):
    return [passage.path for passage in neighbours.choose(Sides(prefix, ""), files)]


def test_the_passage_that_shares_names_is_found_deep_in_a_file():
    filler = "".join(f"def other_{n}(value):\n    return value\n\n" for n in range(100))
    files = FILES | {
        "big.py": filler + "def net_price(basket):\n    return basket.cents\n" + filler
    }
    [passage] = Neighbours().choose(Sides("def show(basket, value):\n  net_price(", ""), files)
    assert "def net_price(basket):\n    return basket.cents" in passage.text


def test_passages_stay_while_typing_and_new_ones_go_last():
    neighbours, prefix = Neighbours(), "from damson import damson_total\n"
    line = "apple_total(apple_count) + apple"
    for length in range(len(line) + 1):
        assert paths(neighbours, prefix + line[:length]) == ["damson.py"]
    prefix += line + "\n"
    assert paths(neighbours, prefix) == ["damson.py", "apple.py"]
    prefix += "berry_total(berry)\ncherry_total(cherry_count, cherry)\n"
    full = paths(neighbours, prefix)
    assert full == ["damson.py", "apple.py", "cherry.py"]
    assert paths(neighbours, prefix + "berry_count\n" * 31) == full
    assert paths(neighbours, prefix + "berry_count = berry_total()\n" * 32) == ["berry.py"]


def test_a_jump_or_an_edit_elsewhere_changes_them():
    neighbours, prefix = Neighbours(), "apple_total(apple_count)\n"
    assert paths(neighbours, prefix) == ["apple.py"]
    assert paths(neighbours, prefix, FILES | {"apple.py": "gone = 1"}) == []
    assert paths(neighbours, prefix) == ["apple.py"]
    assert paths(neighbours, prefix + "\n" * 100 + "berry_total(berry_count)") == ["berry.py"]

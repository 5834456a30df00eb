import pytest
from hypothesis import given
from hypothesis import strategies as st

from copilot_proxy.prompt.fitting import keep_end, keep_start

TEXTS = st.text("ab é🦊\n", max_size=200)
BUDGETS = st.integers(0, 120)


def encode(text):
    return list(text.encode())


@given(TEXTS, BUDGETS)
def test_the_end_is_kept_within_the_budget(text, budget):
    window = keep_end(text, budget, encode)
    assert text.endswith(window.text)
    assert window.ids == encode(window.text)
    assert len(window.ids) <= budget
    assert (window.text == text) == (len(encode(text)) <= budget)


@given(TEXTS, BUDGETS)
def test_the_start_is_kept_within_the_budget(text, budget):
    window = keep_start(text, budget, encode)
    assert text.startswith(window.text)
    assert len(window.ids) <= budget
    assert (window.text == text) == (len(encode(text)) <= budget)


@given(st.lists(st.text("abé", min_size=1, max_size=9), min_size=1), st.integers(20, 120))
def test_only_whole_lines_are_lost_and_few_more_than_needed(lines, budget):
    text = "\n".join(lines)
    window = keep_end(text, budget, encode)
    assert ("\n" + text).endswith("\n" + window.text)
    assert window.text == text or len(window.ids) >= budget * 0.97 - 19


@pytest.mark.parametrize("end", ["", "\n", "\n  "])
def test_an_oversized_last_line_is_cut_from_its_left(end):
    window = keep_end("top\n" + "x" * 1000 + "cursor" + end, 20, encode)
    assert window.text == ("x" * 20 + "cursor" + end)[-20:]


@pytest.mark.parametrize("unit", ["x", " ", "v = 1\n", "🦊", "\n"])
def test_a_huge_prompt_is_never_tokenized_whole(smollm2_tokenizer, unit):
    lengths = []

    def counting(text):
        lengths.append(len(text))
        return smollm2_tokenizer.encode(text)

    window = keep_end(unit * 2_000_000, 500, counting)
    assert 450 < len(window.ids) <= 500
    assert sum(lengths) < 12 * len(window.text) + 5000

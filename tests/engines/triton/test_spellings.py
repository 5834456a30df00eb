"""Text as the backends take it: stop words and forced starts."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.engines.tokenizers.checkpoint import load_tokenizer
from copilot_proxy.engines.triton.forced_start import StartForcer
from copilot_proxy.engines.triton.stop_words import StopSpeller, word_lists
from copilot_proxy.errors import EngineFailure


def test_word_lists_have_fastertransformers_layout():
    assert word_lists([[(628,), (198, 198), (198, 4299)], []]) == [
        [[628, 198, 198, 198, 4299], [1, 3, 5, -1, -1]],
        [[0] * 5, [-1] * 5],
    ]
    assert word_lists([[]]) == [[[0], [-1]]]


def test_each_spelling_of_a_stop_is_sent():
    speller = StopSpeller(load_tokenizer("codegen"))
    assert {(628,), (198, 198), (198, 4299)} <= set(speller.words(["\n\n", "\ndef"]))
    assert {(198,), (628,)} <= set(speller.words(["\n"]))
    assert speller.words(["", "x" * 1000]) == []


def spellings(text, pieces):
    """Every sequence of ids whose text reaches the end of this one, found by brute force."""
    if not text:
        return {()}
    return {
        (id_, *rest)
        for id_, piece in enumerate(pieces)
        if piece and (text.startswith(piece) or piece.startswith(text))
        for rest in spellings(text[len(piece) :], pieces)
    }


def walks(moves, num_left):
    if num_left <= 0:
        return {()}
    onward = [(id_, after) for before, id_, after in moves if before == num_left]
    assert onward, "a dead end"
    return {(id_, *rest) for id_, after in onward for rest in walks(moves, after)}


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.text("ab", min_size=1, max_size=6), st.sets(st.text("ab", max_size=3), min_size=2))
def test_forced_moves_are_exactly_the_ways_to_spell_the_text(text, vocabulary):
    text, pieces = text.encode(), [piece.encode() for piece in sorted(vocabulary)]
    tokenizer = Tokenizer(
        encode_plain=list, pieces=pieces, markers={}, start_ids=(), end_ids=frozenset()
    )
    if expected := spellings(text, pieces):
        assert walks(StartForcer(tokenizer).moves(text).tolist(), len(text)) == expected
    else:
        with pytest.raises(EngineFailure, match="cannot spell"):
            StartForcer(tokenizer).moves(text)

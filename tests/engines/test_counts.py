"""Counts against the plain definition."""

from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from copilot_proxy.engines.counts import LONGEST_MATCH, SATURATION, VOTES, Corpus, Counts
from tests.scripted import byte_tokenizer

TOKENIZER = byte_tokenizer(words=[b" a"])
SPACED_A = len(TOKENIZER.pieces) - 1
TEXTS = st.lists(st.sampled_from(b"+-*"), max_size=40)


def counts_of(ids, *lead):
    return Counts(Corpus.of(list(ids), TOKENIZER, 1.0), (), *lead)


@given(corpus=TEXTS, prompt=TEXTS)
def test_each_occurrence_votes_by_the_length_of_its_match(corpus, prompt):
    votes = np.zeros(len(TOKENIZER.pieces))
    for end, follower in enumerate(corpus):
        lengths = range(1, min(LONGEST_MATCH, end, len(prompt)) + 1)
        if matches := [n for n in lengths if corpus[end - n : end] == prompt[-n:]]:
            votes[follower] += VOTES[max(matches)]
    expected = votes / (votes.sum() + 1) ** SATURATION
    assert np.allclose(counts_of(corpus).evidence(prompt, TOKENIZER), expected)


def test_a_name_that_is_begun_goes_on_as_all_those_in_scope_do():
    counts = replace(counts_of(b""), names=b"def abcde(): abcdf + zabcx + no + now")
    member, plain = (counts.next_in_name(list(text), TOKENIZER) for text in (b"x.abc", b"x abc"))
    assert member[0] == plain[0] == ord("d")
    assert member[1] > plain[1]
    for ambiguous_unknown_or_whole in b"x.abcd", b"x.yabc", b"x.no":
        assert counts.next_in_name(list(ambiguous_unknown_or_whole), TOKENIZER) is None


def test_white_space_does_not_break_a_match():
    counts = counts_of(b"x.a(")
    spaced, plain = (counts.evidence([*b"x.", a], TOKENIZER) for a in (SPACED_A, ord("a")))
    assert spaced.argmax() == ord("(")
    assert (spaced == plain).all()


def test_in_an_infill_the_lines_above_come_before_the_cursors():
    corpus, marker = b"1\nax2\nay", 256
    counts = counts_of(corpus, tuple(b"2\n"), 4)
    assert counts.evidence([*b"1\nz", marker, *b"a"], TOKENIZER).argmax() == ord("y")


def test_mixing_raises_what_was_seen_unless_the_model_rules_it_out():
    logprobs = np.full(len(TOKENIZER.pieces), -40, np.float32)
    logprobs[list(b"xy")] = np.log([0.9, 0.1])
    prompt = np.array(list(b"name."), np.int32)
    assert counts_of(b"name.y").mix(logprobs, prompt, TOKENIZER).argmax() == ord("y")
    assert counts_of(b"name.z").mix(logprobs, prompt, TOKENIZER).argmax() == ord("x")

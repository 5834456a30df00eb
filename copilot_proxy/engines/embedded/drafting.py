"""Speculative decoding with no draft model: the guess is what followed the same tokens elsewhere.

A draft is decoded in the same pass as the token before it. Each token is then picked from the
model's logits as usual, and the draft only saves the passes for those that it got right. So it
changes neither greedy text nor the distribution of sampled text.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from copilot_proxy.engines.counts import LONGEST_MATCH, Corpus
from copilot_proxy.engines.embedded.speed import PassTimes
from copilot_proxy.engines.tokenizers.base import TokenIds, Tokenizer

LEARNING_RATE = 0.1
# A drafted token must be likely to save this many times its cost. Its logits cost more than a
# prompt token does, and the editor may hang up before it is used.
MARGIN = 2
TYPED_TEXT_BONUS = 4  # in tokens of match


class Guess(NamedTuple):
    """The tokens that followed an earlier occurrence of a sequence's last `match_length` tokens."""

    token_ids: TokenIds = np.empty(0, np.int32)
    match_length: int = 0


def find_guess(text: Corpus, others: Iterable[Corpus]) -> Guess:
    """Takes the longest match of the text's end. Ties go to the text, and to its latest match."""
    guesses = (_longest_match(corpus, text.keys[-LONGEST_MATCH:]) for corpus in (text, *others))
    return max(guesses, key=lambda guess: guess.match_length)


def if_it_spells(guess: Guess, typed: bytes, tokenizer: Tokenizer) -> Guess:
    """Drops a guess that contradicts a forced start, and trusts one that agrees with it more."""
    if not tokenizer.decode(guess.token_ids[: len(typed)].tolist()).startswith(typed):
        return Guess()
    return Guess(guess.token_ids, min(guess.match_length + TYPED_TEXT_BONUS, LONGEST_MATCH))


def _longest_match(corpus: Corpus, last_keys: TokenIds) -> Guess:
    guess, ends = Guess(), np.flatnonzero(corpus.keys[:-1] == last_keys[-1])
    for back, key in enumerate(last_keys[::-1]):
        ends = ends[(ends >= back) & (corpus.keys[ends - back] == key)]
        if not ends.size:
            break
        guess = Guess(corpus.ids[ends[-1] + 1 :], back + 1)
    return guess


class DraftSizer:
    """Decides how much of a guess to decode, from recent acceptance and the cost of a token."""

    def __init__(self, times: PassTimes) -> None:
        self._times = times
        self._acceptance = [length / (length + 3) for length in range(LONGEST_MATCH + 1)]

    def check(self, guess: Guess, token_id: int) -> Guess:
        """Learns whether the guess began with this token, decoded or not. Returns what is left."""
        if not guess.token_ids.size:
            return guess
        is_right, length = bool(guess.token_ids[0] == token_id), guess.match_length
        self._acceptance[length] += LEARNING_RATE * (is_right - self._acceptance[length])
        return Guess(guess.token_ids[1:], min(length + 1, LONGEST_MATCH)) if is_right else Guess()

    def draft(self, guess: Guess, room: int, num_sequences: int) -> list[int]:
        """Returns the start of the guess that is worth delaying the whole batch for."""
        token_ids = guess.token_ids[:room]
        lengths = np.minimum(guess.match_length + np.arange(len(token_ids)), LONGEST_MATCH)
        chances = np.take(self._acceptance, lengths).cumprod()
        return list(map(int, token_ids[chances > MARGIN * self._times.token_cost * num_sequences]))

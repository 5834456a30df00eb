"""Counts what has followed the same tokens in the project, as evidence for the next token.

The constants were fitted by likelihood on the tuning projects of docs/benchmarks.md.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from copilot_proxy.engines.tokenizers.base import TokenIds, Tokenizer

Chances = NDArray[np.float32]

LONGEST_MATCH = 12  # tokens
# What one occurrence counts for, by the number of tokens before it that match.
VOTES = ((np.arange(LONGEST_MATCH + 1) + 1) / 2) ** 9
SATURATION = 0.8  # at 1, a corpus would have the same say however strong its evidence
MODELS_SAY = 0.37  # the power of the model's probability that scales the evidence
# A name that is begun is likely one of the project's: this, times the square of its tokens so far.
NAME_WEIGHT = 2

_WORD = re.compile(rb"\w+")


@dataclass(frozen=True, slots=True, eq=False)
class Corpus:
    """Text to count in. It is scanned for each token, which at this size is as quick as a table."""

    ids: TokenIds
    keys: TokenIds  # the ids, with one for all tokens that differ only in white space
    weight: float

    @classmethod
    def of(cls, ids: Sequence[int] | TokenIds, tokenizer: Tokenizer, weight: float) -> "Corpus":
        ids = np.asarray(ids, np.int32)
        return cls(ids, _keys(tokenizer).take(ids), weight)

    def followers(self, last_keys: TokenIds) -> tuple[TokenIds, NDArray[np.intp]]:
        """Find each occurrence of the last key. Return the next tokens and the matches' lengths."""
        ends = np.flatnonzero(self.keys[:-1] == last_keys[-1])
        lengths, matching = np.ones(len(ends), np.intp), np.arange(len(ends))
        for back in range(1, len(last_keys)):
            places = ends[matching] - back
            matching = matching[(places >= 0) & (self.keys[places] == last_keys[-1 - back])]
            if not matching.size:
                break
            lengths[matching] += 1
        return self.ids[ends + 1], lengths


@dataclass(frozen=True, slots=True, eq=False)
class Counts:
    own: Corpus  # the open file, but for what the prompt shows of it
    others: tuple[Corpus, ...]
    # In an infill's prompt, markers and the suffix stand between the cursor's line and the text
    # above it. For matching, these ids take the place of the prompt's first `line_start`.
    lead: tuple[int, ...] = ()
    line_start: int = 0

    def evidence(self, prompt_ids: Sequence[int] | TokenIds, tokenizer: Tokenizer) -> Chances:
        """Return a weight for each token id. At 1, a token is about as likely to follow as not."""
        start = max(self.line_start, len(prompt_ids) - LONGEST_MATCH)
        last_ids = [*self.lead, *prompt_ids[start:]][-LONGEST_MATCH:]
        evidence = np.zeros(len(tokenizer.pieces), np.float32)
        if not last_ids:
            return evidence
        name_length, in_names = _name_length(last_ids, tokenizer), []
        for corpus in self.own, *self.others:
            ids, lengths = corpus.followers(_keys(tokenizer)[last_ids])
            votes = VOTES[lengths]
            votes *= corpus.weight / (votes.sum() + 1) ** SATURATION
            np.add.at(evidence, ids, votes.astype(np.float32))
            in_names.append(ids[lengths >= name_length])
        if name_length and (ids := np.concatenate(in_names)).size:
            share = np.float32(NAME_WEIGHT * name_length**2 / ids.size)
            np.add.at(evidence, ids[_begins_as_a_word(tokenizer)[ids]], share)
        return evidence

    def mix(self, logprobs: Chances, prompt_ids: TokenIds, tokenizer: Tokenizer) -> Chances:
        """Return logits that favour what both the project and the model find plausible."""
        evidence = self.evidence(prompt_ids, tokenizer)
        seen, logits = np.flatnonzero(evidence), logprobs.copy()
        favoured = MODELS_SAY * logprobs[seen] + np.log(evidence[seen])
        logits[seen] = np.logaddexp(logprobs[seen], favoured)
        return logits


def _name_length(token_ids: list[int], tokenizer: Tokenizer) -> int:
    """Return the number of tokens in the identifier that these tokens end with."""
    for count, piece in enumerate(tokenizer.pieces[id_] for id_ in reversed(token_ids)):
        if not _WORD.fullmatch(piece):
            return count + bool(_WORD.match(piece[-1:]))
    return len(token_ids)


@lru_cache(2)
def _begins_as_a_word(tokenizer: Tokenizer) -> NDArray[np.bool_]:
    return np.array([bool(_WORD.match(piece)) for piece in tokenizer.pieces])


@lru_cache(2)
def _keys(tokenizer: Tokenizer) -> TokenIds:
    """Map tokens that differ only in white space to one id, so that any two indents match."""
    firsts: dict[bytes, int] = {}
    stripped = (piece.strip() or b"\n" * (b"\n" in piece) for piece in tokenizer.pieces)
    return np.array([firsts.setdefault(key, id_) for id_, key in enumerate(stripped)], np.int32)

"""Counts what has followed the same tokens in the project, as evidence for the next token.

The constants were fitted by likelihood under SmolLM2-135M, on the commits of the fitting half.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from copilot_proxy.engines.tokenizers.base import TokenIds, Tokenizer

Chances = NDArray[np.float32]

LONGEST_MATCH = 12  # tokens
# What one occurrence counts for, by the number of tokens before it that match.
VOTES = ((np.arange(LONGEST_MATCH + 1) + 1) / 2) ** 5.5
SATURATION = 0.74  # at 1, a corpus would have the same say however strong its evidence
MODELS_SAY = 0.31  # the power of the model's probability that scales the evidence
MODELS_SAY_IN_NAMES = 0.1  # a project's own names are what a model knows least
# A name that is begun is likely one in scope, by this weight for each of its characters. A member's
# name is seldom a new one, so its weight grows by the square.
NAME_WEIGHT, MEMBER_WEIGHT, LONGEST_NAME = 0.2, 2, 24
MOST_NAMES_READ = 1000

_BEGUN_NAME = re.compile(rb"(?P<owner>\.|::|->)?(?P<name>\w{2,})\Z")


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
    nearby: tuple[Corpus, ...] = ()  # the next lines, and those just typed or deleted
    names: bytes = b""  # text that holds the names in scope, the nearest first

    @property
    def corpora(self) -> tuple[Corpus, ...]:
        return *self.nearby, self.own, *self.others

    def evidence(self, prompt_ids: Sequence[int] | TokenIds, tokenizer: Tokenizer) -> Chances:
        """Return a weight for each token id. At 1, a token is about as likely to follow as not."""
        start = max(self.line_start, len(prompt_ids) - LONGEST_MATCH)
        last_ids = [*self.lead, *prompt_ids[start:]][-LONGEST_MATCH:]
        evidence = np.zeros(len(tokenizer.pieces), np.float32)
        if not last_ids:
            return evidence
        for corpus in self.corpora:
            ids, lengths = corpus.followers(_keys(tokenizer)[last_ids])
            votes = VOTES[lengths]
            votes *= corpus.weight / (votes.sum() + 1) ** SATURATION
            np.add.at(evidence, ids, votes.astype(np.float32))
        return evidence

    def next_in_name(
        self, prompt_ids: Sequence[int] | TokenIds, tokenizer: Tokenizer
    ) -> tuple[int, float] | None:
        """Return the token with which every name in scope that is begun goes on, and its weight.

        Where the names differ, or one is whole already, the context tells more than their counts.
        """
        last_ids = prompt_ids[max(self.line_start, len(prompt_ids) - LONGEST_MATCH) :]
        if not (begun := _BEGUN_NAME.search(tokenizer.decode(list(last_ids)))):
            return None
        rests = _rests_of_name(begun["name"], self.names)
        if "" in rests or len({rest[0] for rest in rests}) != 1:
            return None
        next_id, *others = {tokenizer.encode(rest, continues=True)[0] for rest in rests}
        length = min(len(begun["name"]), LONGEST_NAME)
        weight = NAME_WEIGHT * length * (MEMBER_WEIGHT * length if begun["owner"] else 1)
        return None if others else (next_id, weight)

    def mix(self, logprobs: Chances, prompt_ids: TokenIds, tokenizer: Tokenizer) -> Chances:
        """Return logits that favour what both the project and the model find plausible."""
        evidence = self.evidence(prompt_ids, tokenizer)
        seen, logits = np.flatnonzero(evidence), logprobs.copy()
        favoured = MODELS_SAY * logprobs[seen] + np.log(evidence[seen])
        logits[seen] = np.logaddexp(logprobs[seen], favoured)
        if in_name := self.next_in_name(prompt_ids, tokenizer):
            id_, weight = in_name
            named = MODELS_SAY_IN_NAMES * logprobs[id_] + np.log(weight)
            logits[id_] = np.logaddexp(logits[id_], named)
        return logits


def _rests_of_name(begun: bytes, text: bytes) -> set[str]:
    """Find how the text's names that begin so go on.

    This compares bytes, since a name has other tokens after `def ` than after a dot.
    """
    # With the literal first, the regular expression engine skips ahead to it.
    found = re.finditer(rb"%b(?<!\w%b)(\w*)" % (begun, begun), text)
    return {match[1].decode() for match in islice(found, MOST_NAMES_READ)}


@lru_cache(2)
def _keys(tokenizer: Tokenizer) -> TokenIds:
    """Map tokens that differ only in white space to one id, so that any two indents match."""
    firsts: dict[bytes, int] = {}
    stripped = (piece.strip() or b"\n" * (b"\n" in piece) for piece in tokenizer.pieces)
    return np.array([firsts.setdefault(key, id_) for id_, key in enumerate(stripped)], np.int32)

"""What has followed the same tokens elsewhere in the project, as evidence for the next one.

The constants were fitted by likelihood on the tuning projects: see docs/projects.md.
"""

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
MODELS_SAY = 0.4  # the power of the model's probability that scales the evidence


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

    def followers(self, last_keys: TokenIds) -> tuple[TokenIds, Chances]:
        """Each token that follows the last of these, and its weighted votes, once for each time."""
        ends = np.flatnonzero(self.keys[:-1] == last_keys[-1])
        lengths, matching = np.ones(len(ends), np.intp), np.arange(len(ends))
        for back in range(1, len(last_keys)):
            places = ends[matching] - back
            matching = matching[(places >= 0) & (self.keys[places] == last_keys[-1 - back])]
            if not matching.size:
                break
            lengths[matching] += 1
        votes = VOTES[lengths]
        return self.ids[ends + 1], votes * (self.weight / (votes.sum() + 1) ** SATURATION)


@dataclass(frozen=True, slots=True, eq=False)
class Counts:
    own: Corpus  # the open file, but for what the prompt shows of it
    others: tuple[Corpus, ...]
    # In an infill's prompt, markers and the suffix stand between the cursor's line and the text
    # above it. For matching, these ids take the place of the prompt's first `line_start`.
    lead: tuple[int, ...] = ()
    line_start: int = 0

    def evidence(self, prompt_ids: Sequence[int] | TokenIds, tokenizer: Tokenizer) -> Chances:
        """For each token of the vocabulary. At 1, it is about as likely as not."""
        start = max(self.line_start, len(prompt_ids) - LONGEST_MATCH)
        last_ids = [*self.lead, *prompt_ids[start:]][-LONGEST_MATCH:]
        evidence = np.zeros(len(tokenizer.pieces), np.float32)
        for corpus in (self.own, *self.others) if last_ids else ():
            ids, votes = corpus.followers(_keys(tokenizer)[last_ids])
            np.add.at(evidence, ids, votes.astype(np.float32))
        return evidence

    def mix(self, logprobs: Chances, prompt_ids: TokenIds, tokenizer: Tokenizer) -> Chances:
        """Logits that favour what both the project and the model find plausible."""
        evidence = self.evidence(prompt_ids, tokenizer)
        seen, logits = np.flatnonzero(evidence), logprobs.copy()
        favoured = MODELS_SAY * logprobs[seen] + np.log(evidence[seen])
        logits[seen] = np.logaddexp(logprobs[seen], favoured)
        return logits


@lru_cache(2)
def _keys(tokenizer: Tokenizer) -> TokenIds:
    """So `(name` matches ` name`, and one indent another."""
    firsts: dict[bytes, int] = {}
    stripped = (piece.strip() or b"\n" * (b"\n" in piece) for piece in tokenizer.pieces)
    return np.array([firsts.setdefault(key, id_) for id_, key in enumerate(stripped)], np.int32)

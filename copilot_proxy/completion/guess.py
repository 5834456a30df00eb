"""A suggestion from the project's counts alone, for when the model would be late."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from copilot_proxy.completion.choice import Choice
from copilot_proxy.completion.generation import Step
from copilot_proxy.engines.base import Score, Token
from copilot_proxy.engines.counts import Corpus, Counts
from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.prompt.layout import Prompt

PROMPT_WEIGHT = 0.7  # with no model to read it, the prompt is counted too
UNSEEN_EVIDENCE = 0.2  # for all the tokens that have never followed
MAX_TOKENS = 16


def guess(
    choice: Choice, counts: Counts, tokenizer: Tokenizer, min_confidence: float
) -> Step | None:
    """The whole answer, trimmed and cut as the model's would be. None if nothing is sure."""
    trial = Choice(choice.document, choice.prompt, choice.job, min_confidence)
    tokens = _likeliest_tokens(choice.prompt, counts, tokenizer)
    for token in islice(tokens, min(MAX_TOKENS, choice.job.max_new_tokens)):
        trial.add(Step([token]))
        if trial.finish_reason:
            break
    else:
        trial.add(Step([], "length"))
    return Step([Token(trial.text.encode())], "stop") if trial.text else None


def _likeliest_tokens(prompt: Prompt, counts: Counts, tokenizer: Tokenizer) -> Iterator[Token]:
    """What follows the cursor. Like the model, it first spells the healed text again."""
    ids, typed, chance = list(prompt.backed_up_ids or prompt.ids), prompt.typed, 1.0
    counts = replace(counts, others=(Corpus.of(ids, tokenizer, PROMPT_WEIGHT), *counts.others))
    while True:
        evidence, unseen = counts.evidence(ids, tokenizer), UNSEEN_EVIDENCE
        if typed:
            allowed = tokenizer.ids_agreeing_with(typed)
            evidence *= np.bincount(allowed, minlength=len(evidence))
            unseen *= math.sqrt(len(allowed) / len(evidence))
        ids.append(best := int(evidence.argmax()))
        if not (evidence[best] and (piece := tokenizer.pieces[best])):
            return
        chance *= evidence[best] / (evidence.sum() + unseen)
        if len(piece) > len(typed):
            yield Token(piece[len(typed) :], None, Score(math.log(chance)))
            chance = 1.0
        typed = typed[len(piece) :]

"""One call in a server's own words, and what those words have in common."""

from collections.abc import AsyncGenerator, Mapping
from typing import Protocol

from copilot_proxy.engines.base import Event, Job, Sampling, Score, Token
from copilot_proxy.engines.tokenizers.base import Tokenizer

# llama-server's seeds have 32 bits, and the largest stands for a random one.
_NUM_SEEDS = 2**32 - 1


class Dialect(Protocol):
    def call(self, job: Job) -> AsyncGenerator[Event, None]:
        """Whatever the server reports, as it comes.

        The job asks for at least one token and has no forced start. The events may include an end
        token, a `PromptRead` at any point, and no `Finish`.
        """


def sampling_fields(sampling: Sampling) -> dict[str, object]:
    """OpenAI's own fields. Neutral values are sent too, or the server's defaults would apply."""
    fields: dict[str, object] = {
        "temperature": 0 if sampling.is_greedy else sampling.temperature,
        "top_p": 1 if sampling.is_greedy else sampling.top_p,
        "presence_penalty": sampling.presence_penalty,
        "frequency_penalty": sampling.frequency_penalty,
    }
    if biases := {str(id_): bias for id_, bias in sampling.logit_bias.items() if bias}:
        fields["logit_bias"] = biases
    if sampling.seed is not None and not sampling.is_greedy:
        fields["seed"] = sampling.seed % _NUM_SEEDS
    return fields


def token_of(id_: int, tokenizer: Tokenizer, score: Score | None = None) -> Token:
    # A model has more rows than its tokenizer has tokens, and may not say so.
    return Token(tokenizer.pieces[id_] if id_ < len(tokenizer.pieces) else b"", id_, score)


def score_of(logprob: float, alternatives: Mapping[int, float], count: int) -> Score:
    ranked = sorted(alternatives.items(), key=lambda item: item[1], reverse=True)
    return Score(logprob, dict(ranked[:count]))

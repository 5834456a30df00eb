"""Describes tokens for the `logprobs` of a reply: each with its label, offset and scores."""

from collections.abc import Sequence
from statistics import fmean

from copilot_proxy.completion.choice import Choice, utf8_decoder
from copilot_proxy.completion.confidence import PlacedToken
from copilot_proxy.completion.request import ScoredToken
from copilot_proxy.engines.base import Token
from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.errors import EngineFailure


def mean_logprob(choice: Choice) -> float:
    logprobs = [token.score.logprob for token, _ in choice.tokens if token.score]
    return fmean(logprobs) if logprobs else float("-inf")


def describe_tokens(
    tokens: Sequence[PlacedToken], start: int, num_alternatives: int, tokenizer: Tokenizer
) -> tuple[ScoredToken, ...]:
    return tuple(_describe(t, start + offset, num_alternatives, tokenizer) for t, offset in tokens)


def describe_prompt(scoring: Choice, tokenizer: Tokenizer) -> tuple[ScoredToken, ...]:
    """Describe the tokens of the user's own text, leaving out a begin token that we added."""
    if scoring.prefill is None:
        raise EngineFailure("The engine did not score the prompt.")
    prompt, decoder = scoring.prompt, utf8_decoder()
    scored = list(zip(prompt.ids, [None, *scoring.prefill.scores], strict=True))
    offset, tokens = 0, []
    for token_id, score in scored[prompt.before_cursor]:
        token = Token(tokenizer.pieces[token_id], token_id, score)
        tokens.append(_describe(token, offset, scoring.job.logprobs or 0, tokenizer))
        text = decoder.decode(tokenizer.spell([token_id]))
        if len(tokens) == 1 and not scoring.document.prefix.startswith(text, offset):
            text = text.removeprefix(" ")  # SentencePiece's own
        offset += len(text)
    return tuple(tokens)


def _describe(
    token: Token, offset: int, num_alternatives: int, tokenizer: Tokenizer
) -> ScoredToken:
    label = _spell(token.data) if token.id is None else _label(token.id, tokenizer)
    if token.score is None:
        return ScoredToken(label=label, offset=offset, logprob=None, alternatives=None)
    alternatives: dict[str, float] = {}
    for token_id, logprob in list(token.score.alternatives.items())[:num_alternatives]:
        alternatives.setdefault(_label(token_id, tokenizer), logprob)
    # As at OpenAI, the token itself is always listed, even when it is not among the likeliest.
    alternatives.setdefault(label, token.score.logprob)
    return ScoredToken(
        label=label, offset=offset, logprob=token.score.logprob, alternatives=alternatives
    )


def _label(token_id: int, tokenizer: Tokenizer) -> str:
    if piece := tokenizer.pieces[token_id]:
        return _spell(piece)
    return tokenizer.marker_spellings.get(token_id, f"token_id:{token_id}")


def _spell(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return "bytes:" + "".join(f"\\x{byte:02x}" for byte in data)

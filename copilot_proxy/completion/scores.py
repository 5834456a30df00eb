"""Tokens and their scores as users see them: labelled, and placed in the text."""

import codecs
from collections.abc import Sequence

from copilot_proxy.completion.prompt import Prompt
from copilot_proxy.completion.request import ScoredToken
from copilot_proxy.engines.base import Score, Token
from copilot_proxy.engines.tokenizers.base import Tokenizer


def utf8_decoder() -> codecs.IncrementalDecoder:
    return codecs.getincrementaldecoder("utf-8")(errors="replace")


def describe_token(token: Token, offset: int, tokenizer: Tokenizer) -> ScoredToken:
    label = _spell(token.data) if token.id is None else _label(token.id, tokenizer)
    if token.score is None:
        return ScoredToken(label=label, offset=offset, logprob=None, alternatives=None)
    alternatives: dict[str, float] = {}
    for token_id, logprob in token.score.alternatives.items():
        alternatives.setdefault(_label(token_id, tokenizer), logprob)
    # As at OpenAI, the token itself is always listed, even when it is not among the likeliest.
    alternatives.setdefault(label, token.score.logprob)
    return ScoredToken(
        label=label, offset=offset, logprob=token.score.logprob, alternatives=alternatives
    )


def describe_prompt(
    prompt: Prompt, scores: Sequence[Score], tokenizer: Tokenizer
) -> tuple[ScoredToken, ...]:
    """The tokens of the user's own text, without a begin token that we put before them."""
    all_scores = [None, *scores]
    decoder, offset, tokens = utf8_decoder(), prompt.num_dropped, []
    for token_id, score in list(zip(prompt.ids, all_scores, strict=True))[prompt.num_added :]:
        token = Token(tokenizer.pieces[token_id], token_id, score)
        tokens.append(describe_token(token, offset, tokenizer))
        text = decoder.decode(token.data)
        if len(tokens) == 1 and not prompt.text.startswith(text, offset):
            text = text.removeprefix(" ")  # SentencePiece's own
        offset += len(text)
    return tuple(tokens)


def _label(token_id: int, tokenizer: Tokenizer) -> str:
    if piece := tokenizer.pieces[token_id]:
        return _spell(piece)
    return tokenizer.marker_spellings.get(token_id, f"token_id:{token_id}")


def _spell(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return "bytes:" + "".join(f"\\x{byte:02x}" for byte in data)

"""Token healing.

A cursor mostly sits inside what would be one token, as in `pyp|lot` or after an indent, and models
have hardly seen text cut there. So the tokens that further typing could change are taken off the
prompt, and the model writes their text again in tokens of its own choosing.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from copilot_proxy.engines.base import (
    SHORTFALL_PENALTY,
    Abilities,
    Job,
    Model,
    Score,
    Token,
    shortfall_penalty,
)
from copilot_proxy.engines.tokenizers.base import Tokenizer, shared_length
from copilot_proxy.prompt.layout import Prompt

MAX_TOKENS_HEALED = 6  # each may cost a decode step


def heal(prompt: Prompt, tokenizer: Tokenizer) -> Prompt:
    ids, end = prompt.ids, prompt.before_cursor.stop
    # One token must stay for the model to continue from.
    count = min(num_to_back_up(ids[prompt.before_cursor], tokenizer), len(ids) - 1)
    if count <= 0:
        return prompt
    typed = tokenizer.decode(ids[end - count : end])
    return replace(prompt, typed=typed, backed_up_ids=(*ids[: end - count], *ids[end:]))


def num_to_back_up(token_ids: Sequence[int], tokenizer: Tokenizer) -> int:
    """Return how many of the last tokens could be tokenized differently if the text went on.

    A token of the vocabulary may begin in the text and end beyond it. What stands before that token
    is then tokenized as if the text ended there.
    """
    last_ids = token_ids[-MAX_TOKENS_HEALED:]
    text = tokenizer.decode(last_ids).decode(errors="ignore")
    as_typed = tokenizer.encode(text, continues=True)
    num_stable = len(as_typed)
    for start in range(max(0, len(text) - tokenizer.longest_piece), len(text)):
        head, rest = text[:start], text[start:]
        covering = tokenizer.ids_starting_with(rest.encode())  # the shortest first
        if not covering.size or tokenizer.pieces[covering[-1]] == rest.encode():
            continue
        if shared_length(tokenizer.encode(head, continues=True), as_typed) < num_stable:
            before = next(tokenizer.spellings_before(head, rest), as_typed)
            num_stable = min(num_stable, shared_length(before, as_typed))
    num_bytes, count = len(tokenizer.decode(as_typed[num_stable:])), 0
    for piece in (tokenizer.pieces[id_] for id_ in reversed(last_ids)):
        if num_bytes <= 0 or not piece:
            break
        num_bytes, count = num_bytes - len(piece), count + 1
    return count


def backed_up(job: Job, prompt: Prompt, abilities: Abilities) -> Job:
    """Return the job that starts from the healed prompt and writes the typed text again."""
    if not prompt.typed:
        return job
    job = replace(job, prompt_ids=prompt.backed_up_ids)
    if not abilities.forced_start:
        num_backed_up = len(prompt.ids) - len(prompt.backed_up_ids)
        return replace(job, max_new_tokens=job.max_new_tokens + num_backed_up)
    if abilities.logprobs and not abilities.searches_spellings:
        job = replace(job, logprobs=job.logprobs or 0)  # to tell a wrong turn by
    return replace(job, forced_start=prompt.typed)


def after_typed(
    tokens: Sequence[Token], typed: bytes, prompt: Prompt, model: Model
) -> tuple[list[Token], bool] | None:
    """Return the tokens that follow the typed text, and whether all of that has been written.

    Return None if the model wrote something else. The first token's score is conditioned on the
    typed letters.
    """
    if not typed:
        return list(tokens), True
    start = 0
    for number, token in enumerate(tokens):
        part = typed[start:]
        if token.data.startswith(part):
            if _took_a_wrong_turn(tokens[: number + 1], prompt, model):
                return None
            known = prompt.typed[start:] if model.abilities.searches_spellings else b""
            logprob = _logprob_given(token, part, known, model.tokenizer)
            return _from_inside(tokens[number:], len(part), logprob), True
        if not part.startswith(token.data):
            return None
        start += len(token.data)
    return [], False


def _took_a_wrong_turn(spelling: Sequence[Token], prompt: Prompt, model: Model) -> bool:
    """Whether the engine chose a token too short, as " hel" for " hello", and forced the rest."""
    first, last = spelling[0], spelling[-1]
    if model.abilities.searches_spellings or not last.score:
        return False
    is_short = shortfall_penalty(first.data, prompt.typed) > 0
    is_as_typed = first.id in prompt.ids[prompt.before_cursor][-MAX_TOKENS_HEALED:]
    return is_short and not is_as_typed and last.score.logprob < -SHORTFALL_PENALTY


def _logprob_given(token: Token, part: bytes, known: bytes, tokenizer: Tokenizer) -> float | None:
    """Condition a token's score on its beginning with `part`. The engine assumed only `known`."""
    if token.score is None:
        return None
    chances = {id_: math.exp(logprob) for id_, logprob in token.score.alternatives.items()}
    chances.pop(-1 if token.id is None else token.id, None)
    own = math.exp(token.score.logprob)
    listed = sum(p for id_, p in chances.items() if tokenizer.decode([id_]).startswith(part))
    # The tokens that are not listed are taken to be equally likely.
    share = tokenizer.ids_starting_with(part).size / max(1, tokenizer.ids_starting_with(known).size)
    unlisted = max(0.0, 1 - own - sum(chances.values())) * share
    return math.log(own / (own + listed + unlisted)) if own else token.score.logprob


def _from_inside(tokens: Sequence[Token], num_typed: int, logprob: float | None) -> list[Token]:
    """Cut the typed bytes off the first token. If none are left, its score joins the next one's."""
    first, *others = tokens
    if num_typed < len(first.data):
        return [
            Token(first.data[num_typed:], None, None if logprob is None else Score(logprob)),
            *others,
        ]
    if others and logprob and (score := others[0].score):
        others[0] = replace(others[0], score=replace(score, logprob=score.logprob + logprob))
    return others


def unmatched_stops(stops: Sequence[str], typed: bytes) -> tuple[str, ...]:
    """Return the stops that an engine could not match in the typed text, even in part."""
    text = typed.decode(errors="ignore")
    return tuple(stop for stop in stops if stop[0] not in text)

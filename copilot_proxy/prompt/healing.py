"""Token healing.

A cursor mostly sits inside what would be one token, as in `pyp|lot` or after an indent, and models
have hardly seen text cut there. So the last word is taken off the prompt, and the model writes it
again in tokens of its own choosing.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from copilot_proxy.engines.base import Abilities, Job, Token
from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.prompt.layout import Prompt

MAX_TOKENS_HEALED = 6  # each costs a step of generation
_LONGEST_PRE_TOKEN = 256
# As GPT-2 splits text. Where a vocabulary splits elsewhere, backing up by whole tokens covers it.
_LAST_PRE_TOKEN = re.compile(r"(?: ?[^\W\d_]+| ?\d+| ?(?:[^\w\s]|_)+|\s+)\Z")


def num_to_back_up(text: str, token_ids: Sequence[int], tokenizer: Tokenizer) -> int:
    """How many of the text's tokens its last pre-token touches."""
    found = _LAST_PRE_TOKEN.search(text[-_LONGEST_PRE_TOKEN:])
    num_bytes, count = len(found[0].encode()) if found else 0, 0
    for token_id in reversed(token_ids[-MAX_TOKENS_HEALED:]):
        piece = tokenizer.pieces[token_id]
        if num_bytes <= 0 or not piece:
            break
        num_bytes, count = num_bytes - len(piece), count + 1
    return count


def heal(prompt: Prompt, tokenizer: Tokenizer) -> Prompt:
    ids, end = prompt.ids, prompt.before_cursor.stop
    text = prompt.shown.prefix if prompt.shown else ""
    # One token must stay for the model to continue from.
    count = min(num_to_back_up(text, ids[prompt.before_cursor], tokenizer), len(ids) - 1)
    if count <= 0:
        return prompt
    typed = tokenizer.decode(ids[end - count : end])
    return replace(prompt, typed=typed, backed_up_ids=(*ids[: end - count], *ids[end:]))


def backed_up(job: Job, prompt: Prompt, abilities: Abilities) -> Job:
    """The job that begins by writing the typed text again."""
    if not prompt.typed:
        return job
    job = replace(job, prompt_ids=prompt.backed_up_ids)
    if abilities.forced_start:
        return replace(job, forced_start=prompt.typed)
    num_backed_up = len(prompt.ids) - len(prompt.backed_up_ids)
    return replace(job, max_new_tokens=job.max_new_tokens + num_backed_up)


class Rest(NamedTuple):
    tokens: list[Token]  # that follow the typed text
    typed: bytes  # that is yet to be written


def after_typed(tokens: Sequence[Token], typed: bytes) -> Rest | None:
    """None if the model wrote something else."""
    for number, token in enumerate(tokens):
        if typed and typed.startswith(token.data):
            typed = typed[len(token.data) :]
        elif token.data.startswith(typed):
            return Rest([replace(token, data=token.data[len(typed) :]), *tokens[number + 1 :]], b"")
        else:
            return None
    return Rest([], typed)


def unmatched_stops(stops: Sequence[str], typed: bytes) -> tuple[str, ...]:
    """Those that an engine's own search cannot match in the typed text, in whole or in part."""
    text = typed.decode(errors="ignore")
    return tuple(stop for stop in stops if stop[0] not in text)

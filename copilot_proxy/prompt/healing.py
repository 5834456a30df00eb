"""Token healing.

A cursor mostly sits inside what would be one token, as in `pyp|lot` or after an indent, and models
have hardly seen text cut there. So the last word is taken off the prompt, and the model writes it
again in tokens of its own choosing.
"""

import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace

from copilot_proxy.engines.base import Abilities, Event, Finish, Generate, Job, PromptRead, Token
from copilot_proxy.engines.tokenizers.base import Tokenizer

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


@dataclass(frozen=True, slots=True)
class Healing:
    prompt_ids: tuple[int, ...]  # backed up
    typed: bytes  # what they lack


async def generate_healed(
    generate: Generate, abilities: Abilities, job: Job, healing: Healing | None
) -> AsyncGenerator[Event, None]:
    """The job's events, as if the model had been able to continue from mid-token."""
    if healing is not None:
        backed_up = generate(_backed_up(job, healing, abilities))
        async with aclosing(after_typed(backed_up, healing.typed, job.max_new_tokens)) as events:
            async for event in events:
                yield event
                if isinstance(event, Finish):
                    return
    # An engine that cannot be constrained wrote something other than what was typed.
    async with aclosing(generate(job)) as events:
        async for event in events:
            yield event


async def after_typed(
    events: AsyncGenerator[Event, None], typed: bytes, max_tokens: int
) -> AsyncGenerator[Event, None]:
    """What follows the typed text. Ends with no token and no Finish if the model wrote other."""
    async with aclosing(events):
        async for event in events:
            if isinstance(event, PromptRead):
                yield event
            elif isinstance(event, Finish):
                if not typed:
                    yield event
                return
            elif typed and typed.startswith(event.data):
                typed = typed[len(event.data) :]
            elif not event.data.startswith(typed):
                return
            else:
                yield Token(event.data[len(typed) :], event.id, event.score)
                typed, max_tokens = b"", max_tokens - 1
                if not max_tokens:
                    yield Finish("length")
                    return


def unmatched_stops(stops: Sequence[str], typed: bytes) -> tuple[str, ...]:
    """Those that an engine's own search cannot match in the typed text, in whole or in part."""
    text = typed.decode(errors="ignore")
    return tuple(stop for stop in stops if stop[0] not in text)


def _backed_up(job: Job, healing: Healing, abilities: Abilities) -> Job:
    stops = unmatched_stops(job.stops, healing.typed)
    backed_up = replace(job, prompt_ids=healing.prompt_ids, stops=stops)
    if abilities.forced_start:
        return replace(backed_up, forced_start=healing.typed)
    num_backed_up = len(job.prompt_ids) - len(healing.prompt_ids)
    return replace(backed_up, max_new_tokens=job.max_new_tokens + num_backed_up)

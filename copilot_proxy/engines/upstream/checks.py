"""Whether an upstream means by our token ids what we do, and what it can do with them."""

import random
import time
from contextlib import aclosing
from dataclasses import replace

from pydantic import AliasChoices, BaseModel, Field

from copilot_proxy.engines.base import Abilities, Job, Sampling, Token
from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.engines.upstream import completions
from copilot_proxy.engines.upstream.connection import Connection, Refusal
from copilot_proxy.engines.upstream.dialect import Dialect
from copilot_proxy.engines.upstream.model_info import Kind, ModelInfo
from copilot_proxy.errors import SetupError

# Vocabularies differ most in rare words, runs of white space and digits. The end leaves a model
# in no doubt about how to go on, so that rounding cannot change its answer.
SAMPLE = "def zigzag(éclair):\n\t\treturn {4096: '龘'}\n        # one two one two one two one"
_NUM_MARKERS_CHECKED = 32
_NUM_TOKENS_TIMED, _SLOW_READING = 64, 500
MISMATCH = "its model's tokenizer is not the one that the proxy has. Name that with --tokenizer"


class _Text(BaseModel):
    text: str = Field(validation_alias=AliasChoices("content", "prompt"))


async def check_spelling(connection: Connection, info: ModelInfo, tokenizer: Tokenizer) -> bool:
    """Have the server spell out some ids, which costs its model nothing. False if it cannot."""
    if info.kind not in (Kind.VLLM, Kind.LLAMA):
        return False
    # Related models share their words, and differ in their markers.
    markers = [spelling for spelling in tokenizer.markers if spelling.startswith("<")]
    markers = sorted(markers, key=tokenizer.markers.__getitem__)[:_NUM_MARKERS_CHECKED]
    ids = [*tokenizer.encode(SAMPLE), *map(tokenizer.markers.__getitem__, markers)]
    try:
        reply = await connection.ask("/detokenize", _Text, {"model": info.id, "tokens": ids})
    except Refusal as refusal:
        if refusal.status in (404, 405):
            return False
        raise
    # Servers differ in the spaces that they put around markers.
    text, _, rest = reply.text.lstrip().partition(SAMPLE)
    if text or _unspaced(rest) != _unspaced("".join(markers)):
        raise SetupError(MISMATCH)
    return True


async def check_answers_agree(
    connection: Connection, info: ModelInfo, tokenizer: Tokenizer
) -> None:
    """For a server that cannot spell ids: a text and our ids for it must get the same answer."""
    ids = [*tokenizer.start_ids, *tokenizer.encode(SAMPLE)]
    text, num_read = await _answer(connection, info, SAMPLE, 4)
    # The server may differ from us over a begin token.
    if abs((num_read or len(ids)) - len(ids)) > 1:
        raise SetupError(MISMATCH)
    if (await _answer(connection, info, ids, 4))[0] != text:
        raise SetupError(MISMATCH)


async def check_context(
    connection: Connection, info: ModelInfo, tokenizer: Tokenizer, context_length: int
) -> None:
    """For a server that does not state its context: it must read a prompt that fills ours."""
    ids = (tokenizer.encode(SAMPLE) * context_length)[: context_length - 1]
    problem = f"it does not take {context_length} tokens. Give a smaller --context"
    try:
        _, num_read = await _answer(connection, info, ids, 1)
    except Refusal:
        raise SetupError(problem) from None
    if num_read is not None and num_read < len(ids):
        raise SetupError(problem)


async def find_abilities(dialect: Dialect, info: ModelInfo, tokenizer: Tokenizer) -> Abilities:
    if info.kind is Kind.LLAMA:
        return Abilities(score_prompt=False, background_work=True)
    # Releases differ, and some take a bias in silence and ignore it.
    *prompt_ids, _ = tokenizer.encode(SAMPLE)
    unlikely = tokenizer.encode("Q", continues=True)[0]
    job = Job(prompt_ids=(*tokenizer.start_ids, *prompt_ids), max_new_tokens=1)
    biased = replace(job, sampling=Sampling(logit_bias={unlikely: 100}))
    try:
        tokens = await _tokens(dialect, biased)
    except Refusal:
        tokens = await _tokens(dialect, job)
    has_bias = [token.data for token in tokens] == [tokenizer.pieces[unlikely]]
    has_ids = any(token.id is not None for token in tokens)
    has_scores = has_ids and info.kind is Kind.VLLM
    return Abilities(
        logprobs=has_scores,
        alternatives=has_scores,
        score_prompt=has_scores,
        logit_bias=has_bias,
        forced_start=has_bias and has_ids,
        max_top_k=0 if info.kind is Kind.OTHER else None,
        background_work=info.kind is not Kind.OTHER,
    )


async def time_slow_reading(
    dialect: Dialect, info: ModelInfo, tokenizer: Tokenizer
) -> float | None:
    """Prompt tokens a second on a CPU, where a first file would else be read whole, for seconds.

    So short a prompt says little of a GPU, whose speed is learnt from real requests.
    """
    if info.kind is not Kind.LLAMA:
        return None
    count = min(_NUM_TOKENS_TIMED, (info.context_length or 2) // 2)
    never_cached = random.choices(tokenizer.encode(SAMPLE), k=count)
    started_at = time.perf_counter()
    await _tokens(dialect, Job(prompt_ids=tuple(never_cached), max_new_tokens=1))
    speed = count / (time.perf_counter() - started_at)
    return speed if speed < _SLOW_READING else None


async def _tokens(dialect: Dialect, job: Job) -> list[Token]:
    async with aclosing(dialect.call(job)) as events:
        return [event async for event in events if isinstance(event, Token)]


async def _answer(
    connection: Connection, info: ModelInfo, prompt: str | list[int], max_tokens: int
) -> tuple[str, int | None]:
    """The greedy text, and how many tokens the server says that it read."""
    body = {"model": info.id, "prompt": prompt, "max_tokens": max_tokens, "temperature": 0}
    stream = connection.stream(completions.PATH, completions.Chunk, completions.STREAMED | body)
    async with aclosing(stream):
        chunks = [chunk async for chunk in stream]
    text = "".join(choice.text for chunk in chunks for choice in chunk.choices)
    return text, next((chunk.num_prompt for chunk in chunks if chunk.num_prompt), None)


def _unspaced(text: str) -> str:
    return "".join(text.replace("▁", " ").split())

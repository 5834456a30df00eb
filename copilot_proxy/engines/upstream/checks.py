"""Checks that an upstream's token ids are ours, and finds out which options it honours."""

import random
import time
from contextlib import aclosing, suppress
from dataclasses import replace

from pydantic import AliasChoices, BaseModel, Field

from copilot_proxy.engines.base import Abilities, Job, Sampling, Token
from copilot_proxy.engines.speed import PrefillSpeed
from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.engines.upstream.completions import PATH, STREAMED, CompletionChunk
from copilot_proxy.engines.upstream.connection import Refusal, UpstreamConnection
from copilot_proxy.engines.upstream.dialect import Dialect
from copilot_proxy.engines.upstream.model_info import ModelInfo, ServerKind
from copilot_proxy.errors import SetupError

# Vocabularies differ most in rare words, runs of white space and digits. The end leaves a model
# in no doubt about how to go on, so that rounding cannot change its answer.
SAMPLE = "def zigzag(éclair):\n\t\treturn {4096: '龘'}\n        # one two one two one two one"
_NUM_MARKERS_CHECKED = 32
_NUM_TOKENS_TIMED, _SLOW_PREFILL = 64, 500
MISMATCH = "its model's tokenizer is not the one that the proxy has. Name that with --tokenizer"


class _Detokenized(BaseModel):
    text: str = Field(validation_alias=AliasChoices("content", "prompt"))


async def check_spelling(
    connection: UpstreamConnection, info: ModelInfo, tokenizer: Tokenizer
) -> bool:
    """Have the server detokenize some ids, which costs its model nothing. False if it cannot."""
    if info.kind not in (ServerKind.VLLM, ServerKind.LLAMA):
        return False
    # Related models share their words, and differ in their markers.
    markers = [spelling for spelling in tokenizer.markers if spelling.startswith("<")]
    markers = sorted(markers, key=tokenizer.markers.__getitem__)[:_NUM_MARKERS_CHECKED]
    ids = [*tokenizer.encode(SAMPLE), *map(tokenizer.markers.__getitem__, markers)]
    try:
        reply = await connection.ask("/detokenize", _Detokenized, {"model": info.id, "tokens": ids})
    except Refusal as refusal:
        if refusal.status in (404, 405):
            return False
        raise
    # Servers differ in the spaces that they put around markers.
    text, _, rest = reply.text.lstrip().partition(SAMPLE)
    if text or _unspaced(rest) != _unspaced("".join(markers)):
        raise SetupError(MISMATCH)
    return True


async def check_answers_agree(server: Dialect) -> None:
    """Check a server that cannot detokenize: a text and our ids for it must get the same answer."""
    ids = [*server.tokenizer.start_ids, *server.tokenizer.encode(SAMPLE)]
    text, num_read = await _answer(server, SAMPLE, 4)
    # The server may differ from us over a begin token.
    if abs((num_read or len(ids)) - len(ids)) > 1 or (await _answer(server, ids, 4))[0] != text:
        raise SetupError(MISMATCH)


async def check_context(server: Dialect) -> None:
    """Check a server that does not state its context: it must read a prompt that fills ours."""
    length = server.context_length
    ids = (server.tokenizer.encode(SAMPLE) * length)[: length - 1]
    with suppress(Refusal):
        _, num_read = await _answer(server, ids, 1)
        if num_read is None or num_read >= len(ids):
            return
    raise SetupError(f"it does not take {length} tokens. Give a smaller --context")


async def find_abilities(server: Dialect) -> Abilities:
    info, tokenizer = server.info, server.tokenizer
    if info.kind is ServerKind.LLAMA:
        return Abilities(score_prompt=False, background_work=True)
    # Releases differ, and some take a bias in silence and ignore it.
    *prompt_ids, _ = tokenizer.encode(SAMPLE)
    unlikely = tokenizer.encode("Q", continues=True)[0]
    job = Job(prompt_ids=(*tokenizer.start_ids, *prompt_ids), max_new_tokens=1)
    biased = replace(job, sampling=Sampling(logit_bias={unlikely: 100}))
    try:
        tokens = await _tokens(server, biased)
    except Refusal:
        tokens = await _tokens(server, job)
    has_bias = [token.data for token in tokens] == [tokenizer.pieces[unlikely]]
    has_ids = any(token.id is not None for token in tokens)
    has_scores = has_ids and info.kind is ServerKind.VLLM
    return Abilities(
        logprobs=has_scores,
        alternatives=has_scores,
        score_prompt=has_scores,
        logit_bias=has_bias,
        forced_start=has_bias and has_ids,
        max_top_k=0 if info.kind is ServerKind.OTHER else None,
        background_work=info.kind is not ServerKind.OTHER,
    )


async def time_slow_prefill(server: Dialect) -> float | None:
    """Time the prefill of a llama-server on a CPU, which would else take seconds over a first file.

    So short a prompt says little of a GPU, whose speed is learnt from real requests.
    """
    if server.info.kind is not ServerKind.LLAMA:
        return None
    count = min(_NUM_TOKENS_TIMED, (server.info.context_length or 2) // 2)
    never_cached = random.choices(server.tokenizer.encode(SAMPLE), k=count)
    estimate, started_at = PrefillSpeed(), time.perf_counter()
    await _tokens(server, Job(prompt_ids=tuple(never_cached), max_new_tokens=1))
    estimate.note(count, time.perf_counter() - started_at)
    speed = estimate.tokens_per_second
    return speed if speed and speed < _SLOW_PREFILL else None


async def _tokens(server: Dialect, job: Job) -> list[Token]:
    async with aclosing(server.call(job)) as events:
        return [event async for event in events if isinstance(event, Token)]


async def _answer(
    server: Dialect, prompt: str | list[int], max_tokens: int
) -> tuple[str, int | None]:
    """Return the greedy text, and how many tokens the server says that it read."""
    body = {"model": server.info.id, "prompt": prompt, "max_tokens": max_tokens, "temperature": 0}
    stream = server.connection.stream(PATH, CompletionChunk, STREAMED | body)
    async with aclosing(stream):
        chunks = [chunk async for chunk in stream]
    text = "".join(choice.text for chunk in chunks for choice in chunk.choices)
    return text, next((chunk.num_prompt for chunk in chunks if chunk.num_prompt), None)


def _unspaced(text: str) -> str:
    return "".join(text.replace("▁", " ").split())

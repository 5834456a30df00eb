"""llama-server's own /completion. Unlike its /v1/completions, it gives ids and cache counts."""

import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, suppress
from dataclasses import dataclass, field

from pydantic import AliasPath, BaseModel, Field, NonNegativeInt, RootModel

from copilot_proxy.engines.base import Event, Finish, Job, PromptRead, Score, Token
from copilot_proxy.engines.remote import editor_of, token_of
from copilot_proxy.engines.upstream.dialect import Dialect, sampling_fields, score_of
from copilot_proxy.errors import EngineFailure

# The server looks for a closed connection at each write, and otherwise once a second.
_NOTICE_SECONDS = 2.0
_MAX_STEPS_AWAITED = 4

_FIXED = {
    "stream": True,
    "cache_prompt": True,
    "return_progress": True,
    "response_fields": ["stop", "stop_type"],
    # Only these, in the other engines' order. By default min_p and others cut the choice too.
    "samplers": ["penalties", "temperature", "top_k", "top_p"],
    "seed": -1,
    "repeat_penalty": 1,
    "repeat_last_n": 64,
    "mirostat": 0,
    "dynatemp_range": 0,
    "ignore_eos": False,
    # Any valid UTF-8. On a stray byte, the server fails the whole request.
    "grammar": r"root ::= [\x00-\uD7FF\uE000-\U0010FFFF]*",
}


class _Probability(BaseModel):
    id: NonNegativeInt
    logprob: float
    top_logprobs: list["_Probability"] = []


class _LlamaChunk(BaseModel):
    stop: bool
    stop_type: str | None = None
    content: str = ""
    tokens: list[NonNegativeInt] = []
    tokens_predicted: int = 0
    completion_probabilities: list[_Probability] = []
    num_cached: NonNegativeInt | None = Field(
        None, validation_alias=AliasPath("prompt_progress", "cache")
    )


class _Slot(BaseModel):
    is_processing: bool


@dataclass
class LlamaServer(Dialect):
    _num_calls: int = 0
    _dropped_at: dict[tuple[str, str], float] = field(default_factory=dict)  # by editor

    async def call(self, job: Job) -> AsyncGenerator[Event, None]:
        await self._wait_for_own_slot(job)
        chunks = self.connection.stream("/completion", _LlamaChunk, self._body(job))
        num_cached, num_seen, is_over = None, 0, False
        self._num_calls += 1
        try:
            async with aclosing(chunks):
                async for chunk in chunks:
                    if chunk.num_cached is not None:
                        # All owners share its cache, so the count would tell one how another's
                        # code begins.
                        num_cached = None if job.owner else chunk.num_cached
                        continue
                    if num_cached is not None and not num_seen:
                        yield PromptRead(num_cached)
                    if is_over := chunk.stop:
                        yield Finish("length" if chunk.stop_type == "limit" else "stop")
                        continue
                    for token in self._tokens(chunk, chunk.tokens_predicted - num_seen, job):
                        yield token
                    num_seen = chunk.tokens_predicted
        finally:
            self._num_calls -= 1
            if not is_over:
                self._dropped_at = self._recent_drops() | {editor_of(job): time.monotonic()}

    def _body(self, job: Job) -> dict[str, object]:
        own = {
            "model": self.info.id,
            "prompt": job.prompt_ids,
            "n_predict": job.max_new_tokens,
            "top_k": 1 if job.sampling.is_greedy else job.sampling.top_k,
            "n_probs": 0 if job.logprobs is None else max(job.logprobs, 1),
        }
        return _FIXED | sampling_fields(job.sampling) | own

    def _tokens(self, chunk: _LlamaChunk, count: int, job: Job) -> Iterator[Token]:
        """Yield `count` tokens. Those of a split character come as one text, with the last id."""
        text = chunk.content.encode(errors="replace")
        if len(chunk.tokens) != 1:
            raise self.connection.refusal("did not give a token's id. Upgrade llama-server")
        last = token_of(chunk.tokens[0], self.tokenizer, _score(chunk, job))
        if count <= 1:
            yield last
            return
        if not text.endswith(last.data):
            last = Token(b"")
        yield Token(text[: len(text) - len(last.data)])
        yield from [Token(b"")] * min(count - 2, len(text))
        yield last

    async def _wait_for_own_slot(self, job: Job) -> None:
        """Wait until the editor's dropped call has freed its slot, which takes a step or two.

        The editor's next call would otherwise get another slot, and prefill its whole prompt again.
        """
        if self.info.num_slots == 1 or editor_of(job) not in self._recent_drops():
            return
        with suppress(EngineFailure):  # the route can be switched off
            for _ in range(_MAX_STEPS_AWAITED):  # it answers between two steps
                slots = await self.connection.ask("/slots", RootModel[list[_Slot]])
                if sum(slot.is_processing for slot in slots.root) <= self._num_calls:
                    break
        self._dropped_at.pop(editor_of(job), None)

    def _recent_drops(self) -> dict[tuple[str, str], float]:
        since = time.monotonic() - _NOTICE_SECONDS
        return {editor: moment for editor, moment in self._dropped_at.items() if moment > since}


def _score(chunk: _LlamaChunk, job: Job) -> Score | None:
    # A token that came from the server's draft model has a made-up score and no alternatives.
    scored = next((each for each in chunk.completion_probabilities if each.top_logprobs), None)
    if scored is None or job.logprobs is None:
        return None
    alternatives = {other.id: other.logprob for other in scored.top_logprobs}
    return score_of(scored.logprob, alternatives, job.logprobs)

"""OpenAI's /v1/completions, with what vLLM and trtllm-serve add to it."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing

from pydantic import AliasPath, BaseModel, Field, NonNegativeInt

from copilot_proxy.engines.base import Event, Finish, Job, PromptRead, Score, Token
from copilot_proxy.engines.remote import cache_salt, token_of
from copilot_proxy.engines.upstream.dialect import Dialect, sampling_fields, score_of
from copilot_proxy.engines.upstream.model_info import ServerKind

PATH = "/v1/completions"
STREAMED = {"stream": True, "stream_options": {"include_usage": True}}
# vLLM limits them. Any that are left out still end the job here, a token or two later.
_MAX_END_IDS = 32


class _Logprobs(BaseModel):
    token_logprobs: list[float | None] = []
    top_logprobs: list[dict[str, float] | None] = []


class _ChunkChoice(BaseModel):
    text: str = ""
    token_ids: list[NonNegativeInt] | None = None
    logprobs: _Logprobs | None = None
    finish_reason: str | None = None


class CompletionChunk(BaseModel):
    choices: list[_ChunkChoice] = []
    num_prompt: int | None = Field(None, validation_alias=AliasPath("usage", "prompt_tokens"))
    num_cached: NonNegativeInt | None = Field(
        None, validation_alias=AliasPath("usage", "prompt_tokens_details", "cached_tokens")
    )


class Completions(Dialect):
    async def call(self, job: Job) -> AsyncGenerator[Event, None]:
        async with aclosing(
            self.connection.stream(PATH, CompletionChunk, self._body(job))
        ) as chunks:
            async for chunk in chunks:
                # Without a salt, the count would tell one owner how another's code begins.
                if chunk.num_cached is not None and (
                    self.info.kind is ServerKind.VLLM or not job.owner
                ):
                    yield PromptRead(chunk.num_cached)
                for choice in chunk.choices:
                    for event in self._events(choice, job):
                        yield event

    def _body(self, job: Job) -> dict[str, object]:
        sampling = job.sampling
        body = STREAMED | sampling_fields(sampling)
        body |= {"model": self.info.id, "prompt": job.prompt_ids, "max_tokens": job.max_new_tokens}
        if self.info.kind not in (ServerKind.VLLM, ServerKind.TENSORRT):
            return body
        # vLLM takes whatever is left out from the checkpoint's generation_config.json.
        body |= {"min_p": 0, "repetition_penalty": 1}
        body["top_k"] = 1 if sampling.is_greedy else min(sampling.top_k, len(self.tokenizer.pieces))
        body["stop_token_ids"] = sorted(job.end_ids)[:_MAX_END_IDS]
        if self.info.kind is ServerKind.TENSORRT:
            # It refuses any field that it does not know.
            options = {"include_usage": True, "continuous_usage_stats": True}
            return body | {"detokenize": False, "stream_options": options}
        body["return_token_ids"] = True
        if job.owner:
            body["cache_salt"] = cache_salt(job.owner).hex()
        if job.logprobs is not None:
            body |= {"logprobs": job.logprobs, "return_tokens_as_token_ids": True}
        return body | {"echo": True, "max_tokens": 0} if job.score_prompt else body

    def _events(self, choice: _ChunkChoice, job: Job) -> Iterator[Event]:
        if job.score_prompt and choice.logprobs and choice.logprobs.token_logprobs:
            # vLLM reads a scored prompt afresh, since its cache holds no logits.
            yield PromptRead(0, self._scores(choice, job, len(job.prompt_ids) - 1, first=1))
        elif choice.token_ids and job.logprobs is not None:
            scores = self._scores(choice, job, len(choice.token_ids), first=0)
            for id_, score in zip(choice.token_ids, scores, strict=True):
                yield token_of(id_, self.tokenizer, score)
        elif choice.token_ids:
            yield from (token_of(id_, self.tokenizer) for id_ in choice.token_ids)
        elif choice.text and choice.token_ids is None:
            yield self._token_from(choice.text, job)

        if choice.finish_reason in ("stop", "length"):
            yield Finish("stop" if choice.finish_reason == "stop" else "length")
        elif choice.finish_reason is not None:
            raise self.connection.unavailable("gave up on the request")

    def _token_from(self, text: str, job: Job) -> Token:
        marker_id = self.tokenizer.markers.get(text)
        if marker_id in job.end_ids:
            return Token(b"", marker_id)
        return Token(text.encode(errors="replace"))

    def _scores(
        self, choice: _ChunkChoice, job: Job, count: int, *, first: int
    ) -> tuple[Score, ...]:
        given = choice.logprobs or _Logprobs()
        rows = zip(given.token_logprobs[first:], given.top_logprobs[first:], strict=False)
        scores = tuple(
            score_of(logprob, _by_id(top), job.logprobs or 0)
            for logprob, top in rows
            if logprob is not None and top is not None
        )
        if len(scores) != count:
            raise self.connection.refusal("did not score every token")
        return scores


def _by_id(top: dict[str, float]) -> dict[int, float]:
    numbers = {label.removeprefix("token_id:"): logprob for label, logprob in top.items()}
    return {int(number): logprob for number, logprob in numbers.items() if number.isdecimal()}

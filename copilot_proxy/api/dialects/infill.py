"""llama.cpp's /infill, which llama.vim and llama.vscode speak."""

import re
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from pydantic import Field, field_validator

from copilot_proxy.api.dialects.body import Integer, Json, Strict, Text
from copilot_proxy.api.dialects.openai import MAX_CHOICES, SamplingFields
from copilot_proxy.api.dialects.samplers import apply_chain
from copilot_proxy.completion.completion import Completion
from copilot_proxy.completion.request import CompletionRequest, Delta, Editor, Snippet

MAX_CHUNKS = 256
MAX_INDENT = 4096

_NEW_LINE = re.compile(r"\n([ \t]*)\S")


class LlamaSamplingFields(SamplingFields):
    @field_validator("seed")
    @classmethod
    def _read_random_seed(cls, seed: int) -> int | None:
        return None if seed in (-1, 2**32 - 1) else seed


class Chunk(Strict):
    filename: Text = ""
    text: Text


class InfillBody(LlamaSamplingFields):
    input_prefix: Text
    prompt: Text = ""  # follows input_prefix
    input_suffix: Text
    input_extra: list[Chunk] = Field([], max_length=MAX_CHUNKS)
    n_cmpl: Integer | None = Field(None, ge=1, le=MAX_CHOICES)
    n: Integer = Field(1, ge=1, le=MAX_CHOICES)
    n_indent: Integer = Field(0, ge=0, le=MAX_INDENT)
    t_max_predict_ms: float = 0
    samplers: list[Text] | None = Field(None, max_length=64)
    stream: bool = False
    response_fields: list[Text] = Field([], max_length=64)

    @property
    def num_replies(self) -> int:
        return self.n_cmpl or self.n

    def to_request(self) -> CompletionRequest:
        prefix = self.input_prefix + self.prompt
        snippets = tuple(Snippet(chunk.filename, chunk.text) for chunk in self.input_extra)
        # A call that only warms the cache has no text to tell the language by, and a wrong guess
        # would warm it with chunks in comments of the wrong kind.
        language = snippets[-1].path.rpartition(".")[2] if snippets and not prefix else ""
        editor = Editor(language=language, snippets=snippets)
        request = self.to_editor_request(prefix, self.input_suffix, editor)
        if self.samplers is not None:
            request = replace(request, sampling=apply_chain(request.sampling, self.samplers))
        # llama.vscode asks for three at every key. Greedy ones are all alike, and only a request
        # for one is typed through and cut where the model is unsure.
        count = 1 if request.sampling.is_greedy else self.num_replies
        return replace(request, num_choices=count, num_candidates=count)

    async def reply(self, completion: Completion) -> Json | list[Json]:
        contents = [""] * self.num_replies
        async with aclosing(self._texts(completion)) as texts:
            async for index, text in texts:
                contents[index] += text
        replies = [self._last_part(completion, *numbered) for numbered in enumerate(contents)]
        return replies if len(replies) > 1 else replies[0]

    async def events(self, completion: Completion) -> AsyncGenerator[Json, None]:
        async with aclosing(self._texts(completion)) as texts:
            async for index, text in texts:
                yield {"index": index, "content": text, "stop": False}
        for index in range(self.num_replies):
            yield self._last_part(completion, index, "")

    async def _texts(self, completion: Completion) -> AsyncGenerator[tuple[int, str], None]:
        """Yield the parts of each reply's text, with the reply's index."""
        seconds = self.t_max_predict_ms / 1000 if self.t_max_predict_ms > 0 else float("inf")
        limits = [LineLimit(self.n_indent, seconds) for _ in range(completion.request.num_choices)]
        async with aclosing(completion.deltas()) as deltas:
            async for delta in deltas:
                if text := limits[delta.index].let_through(delta, time.monotonic()):
                    for index in range(delta.index, self.num_replies, len(limits)):
                        yield index, text
                if all(limit.is_reached for limit in limits):
                    return

    def _last_part(self, completion: Completion, index: int, content: str) -> Json:
        part: Json = {"index": index, "content": content, "stop": True}
        return _select(part | _summary(completion), self.response_fields)


def _summary(completion: Completion) -> Json:
    usage, timings = completion.usage, completion.timings
    return {
        "model": completion.model.name,
        "generation_settings": {"n_ctx": completion.model.context_length},  # llama.vscode reads it
        "tokens_evaluated": usage.prompt_tokens,
        "tokens_cached": usage.cached_tokens,
        "tokens_predicted": usage.completion_tokens,
        "truncated": any(completion.num_dropped),
        "timings": _rates("prompt", usage.prompt_tokens - usage.cached_tokens, timings.prompt)
        | _rates("predicted", usage.completion_tokens, timings.generation),
    }


def _rates(phase: str, count: int, seconds: float) -> Json:
    return {
        f"{phase}_n": count,
        f"{phase}_ms": round(seconds * 1000, 3),
        f"{phase}_per_token_ms": round(seconds * 1000 / count, 3) if count else 0.0,
        f"{phase}_per_second": round(count / seconds, 3) if seconds else 0.0,
    }


def _select(reply: Json, paths: list[str]) -> Json:
    """Keep the fields that are asked for, each under its whole path, as "timings/prompt_n"."""
    if not paths:
        return reply
    known = dict(reply)
    for name, value in reply.items():
        if isinstance(value, dict):
            known |= {f"{name}/{inner}": item for inner, item in value.items()}
    return {path: known[path] for path in paths if path in known}


class LineLimit:
    """Ends a text before a line that is indented too little or begins `seconds` too late."""

    def __init__(self, min_indent: int, seconds: float) -> None:
        self._min_indent, self._seconds = min_indent, seconds
        self._held = ""  # white space, which may lead up to such a line
        self._deadline = float("inf")
        self.is_reached = False

    def let_through(self, delta: Delta, now: float) -> str:
        if self.is_reached:
            return ""
        text, is_late = self._held + delta.text, now > self._deadline
        for line in _NEW_LINE.finditer(text):
            if is_late or len(line[1]) < self._min_indent:
                self.is_reached = True
                return text[: line.start()].rstrip()
        shown = text if delta.finish_reason else text.rstrip()
        if shown:
            self._deadline = min(self._deadline, now + self._seconds)
        self._held = text[len(shown) :]
        return shown

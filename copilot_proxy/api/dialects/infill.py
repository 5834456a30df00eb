"""llama.cpp's /infill, which llama.vim speaks."""

import re
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from pydantic import Field

from copilot_proxy.api.dialects.body import Integer, Json, Strict, Text
from copilot_proxy.api.dialects.llama_options import LlamaSamplingFields, token_limit
from copilot_proxy.api.dialects.openai import EDITOR_MAX_TOKENS
from copilot_proxy.completion.completion import Completion
from copilot_proxy.completion.request import CompletionRequest, Delta, Editor, Snippet

MAX_CHUNKS = 256
MAX_INDENT = 4096

_NEW_LINE = re.compile(r"\n([ \t]*)\S")


class Chunk(Strict):
    filename: Text = ""
    text: Text


class InfillBody(LlamaSamplingFields):
    input_prefix: Text
    prompt: Text = ""  # follows input_prefix
    input_suffix: Text
    input_extra: list[Chunk] = Field([], max_length=MAX_CHUNKS)
    n_predict: Integer = EDITOR_MAX_TOKENS
    n_indent: Integer = Field(0, ge=0, le=MAX_INDENT)
    t_max_predict_ms: float = 0
    stream: bool = False
    response_fields: list[Text] = Field([], max_length=64)

    def to_request(self) -> CompletionRequest:
        prefix = self.input_prefix + self.prompt
        snippets = tuple(Snippet(chunk.filename, chunk.text) for chunk in self.input_extra)
        # A call that only warms the cache has no text to tell the language by, and a wrong guess
        # would warm it with chunks in comments of the wrong kind.
        language = snippets[-1].path.rpartition(".")[2] if snippets and not prefix else ""
        editor = Editor(language=language, snippets=snippets)
        limit = token_limit(self.n_predict)
        return self.to_editor_request(prefix, self.input_suffix, editor, limit)

    async def reply(self, completion: Completion) -> Json:
        async with aclosing(self._texts(completion)) as texts:
            content = "".join([text async for text in texts])
        return _select(_summary(completion, content), self.response_fields)

    async def events(self, completion: Completion) -> AsyncGenerator[Json, None]:
        async with aclosing(self._texts(completion)) as texts:
            async for text in texts:
                yield {"content": text, "stop": False}
        yield _select(_summary(completion, ""), self.response_fields)

    def _texts(self, completion: Completion) -> AsyncGenerator[str, None]:
        seconds = self.t_max_predict_ms / 1000 if self.t_max_predict_ms > 0 else float("inf")
        return within_limits(completion.deltas(), min_indent=self.n_indent, seconds=seconds)


def _summary(completion: Completion, content: str) -> Json:
    usage, timings = completion.usage, completion.timings
    return {
        "content": content,
        "stop": True,
        "model": completion.model.name,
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
    """The fields that are asked for, each under its whole path, such as "timings/prompt_n"."""
    if not paths:
        return reply
    known = dict(reply)
    for name, value in reply.items():
        if isinstance(value, dict):
            known |= {f"{name}/{inner}": item for inner, item in value.items()}
    return {path: known[path] for path in paths if path in known}


async def within_limits(
    deltas: AsyncGenerator[Delta, None],
    *,
    min_indent: int,
    seconds: float,
    clock: Callable[[], float] = time.monotonic,
) -> AsyncGenerator[str, None]:
    """The text, up to a line that is indented too little or begins `seconds` after the first."""
    held = ""  # white space, which may lead up to such a line
    deadline = float("inf")
    async with aclosing(deltas):
        async for delta in deltas:
            text, is_late = held + delta.text, clock() > deadline
            lines = _NEW_LINE.finditer(text)
            cut = next((line for line in lines if is_late or len(line[1]) < min_indent), None)
            if shown := text[: cut.start() if cut else None].rstrip():
                deadline = min(deadline, clock() + seconds)
                yield shown
            if cut:
                return
            held = text[len(shown) :]
    if held:
        yield held

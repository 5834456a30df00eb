"""The playground's trace of a request: its time, its tokens and the prompt that was used."""

import codecs
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from itertools import groupby
from typing import Literal

from copilot_proxy.api.dialects.body import Json
from copilot_proxy.api.dialects.openai import CompletionBody
from copilot_proxy.api.playground.gaps import with_gaps
from copilot_proxy.completion.completion import Completion
from copilot_proxy.completion.request import CompletionRequest
from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.errors import InvalidRequest
from copilot_proxy.prompt.layout import Prompt

Kind = Literal["cached", "read", "marker", "healed"]


class TracedBody(CompletionBody):
    def to_request(self) -> CompletionRequest:
        if len(self.prompt) > 1:
            raise InvalidRequest("prompt: only one can be traced at a time.", param="prompt")
        return super().to_request()

    async def reply(self, completion: Completion) -> Json:
        return await super().reply(completion) | {"trace": trace(completion)}

    async def events(self, completion: Completion) -> AsyncGenerator[Json, None]:
        async with aclosing(super().events(completion)) as events:
            async for event in events:
                yield event
        yield {"choices": [], "trace": trace(completion)}


def trace(completion: Completion) -> Json:
    """Describe a completion whose deltas have ended."""
    usage, timings = completion.usage, completion.timings
    seen, counted = completion.prompt_seen, completion.document.counted
    files = counted.files if counted else {}
    return {
        "milliseconds": {step: seconds * 1000 for step, seconds in timings._asdict().items()},
        "prompt_tokens": usage.prompt_tokens,
        "cached_tokens": usage.cached_tokens,
        "completion_tokens": usage.completion_tokens,
        "typed_through": completion.is_typed_through,
        "project_files": [{"path": file.path, "use": use} for file, use in files.items()],
        "prompt": with_gaps(spell_out(seen, usage.cached_tokens, completion.model.tokenizer), seen),
    }


def spell_out(prompt: Prompt, num_cached: int, tokenizer: Tokenizer) -> list[Json]:
    """Return the prompt in the model's order, as runs of one kind. A marker is a run of its own."""
    runs: list[Json] = []
    # Tokens split characters. One that spans two runs is shown in the second.
    decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
    for kind, run in groupby(_pieces(prompt, num_cached, tokenizer), key=lambda piece: piece[0]):
        texts = [decoder.decode(data) for _, data in run]
        texts = texts if kind == "marker" else ["".join(texts)]
        runs += ({"kind": kind, "text": text} for text in texts if text)
    if unfinished := decoder.decode(b"", final=True):
        runs.append({"kind": "read", "text": unfinished})
    return runs


def _pieces(prompt: Prompt, num_cached: int, tokenizer: Tokenizer) -> Iterator[tuple[Kind, bytes]]:
    for position, id_ in enumerate(prompt.backed_up_ids if prompt.typed else prompt.ids):
        piece, spelling = tokenizer.pieces[id_], tokenizer.marker_spellings.get(id_, "")
        # CodeGen's runs of spaces are added tokens too, but they are the user's text.
        if spelling.strip() or not piece:
            yield "marker", (spelling or f"<token {id_}>").encode()
        else:
            yield "cached" if position < num_cached else "read", piece
    if prompt.typed:
        yield "healed", prompt.typed

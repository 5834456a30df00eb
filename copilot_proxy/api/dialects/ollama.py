"""OpenAI's route with Ollama's `options` and `response`: Twinny's "openai-compatible" provider."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from copilot_proxy.api.dialects.body import Integer, Json
from copilot_proxy.api.dialects.infill import LlamaSamplingFields
from copilot_proxy.api.dialects.openai import CompletionBody
from copilot_proxy.completion.completion import Completion
from copilot_proxy.completion.request import CompletionRequest


class OllamaOptions(LlamaSamplingFields):
    num_predict: Integer | None = None


class OllamaBody(CompletionBody):
    options: OllamaOptions

    def to_request(self) -> CompletionRequest:
        given = {name: getattr(self.options, name) for name in self.options.model_fields_set}
        if "num_predict" in given:
            given["max_tokens"] = given.pop("num_predict")
        return CompletionBody.to_request(self.model_copy(update=given))

    async def reply(self, completion: Completion) -> Json:
        return _with_response(await super().reply(completion))

    async def events(self, completion: Completion) -> AsyncGenerator[Json, None]:
        async with aclosing(super().events(completion)) as events:
            async for event in events:
                yield _with_response(event)


def _with_response(reply: dict[str, Any]) -> Json:
    """Add Ollama's `response`, which is the text of the first choice."""
    first = next((choice for choice in reply["choices"] if choice["index"] == 0), None)
    return reply | ({"response": first["text"]} if first else {})

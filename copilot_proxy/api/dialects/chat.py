"""The one chat request that is served: Copilot's next-edit prompt, answered at the cursor.

In its "unified" mode, Copilot asks for ordinary completions this way too.
"""

from collections.abc import AsyncGenerator
from dataclasses import replace
from functools import cached_property
from typing import Any

from copilot_proxy.api.dialects.body import Json, Strict, Text
from copilot_proxy.api.dialects.next_edit import NextEdit, read_next_edit
from copilot_proxy.api.dialects.openai import SamplingFields, whole_reply
from copilot_proxy.completion.completion import Completion
from copilot_proxy.completion.request import CompletionRequest
from copilot_proxy.errors import InvalidRequest

NO_CHAT = (
    "This server completes code and cannot chat. Send a prompt to /v1/completions. If Copilot "
    "sent this, set github.copilot.nextEditSuggestions.enabled to false."
)


class Part(Strict):
    text: Text = ""


class Message(Strict):
    content: Text | list[Part] = ""

    @property
    def text(self) -> str:
        content = self.content
        return content if isinstance(content, str) else "".join(part.text for part in content)


class ChatBody(SamplingFields):
    messages: list[Message]
    prediction: Message | None = None
    stream: bool = False

    @cached_property
    def edit(self) -> NextEdit:
        texts = [message.text for message in self.messages]
        edit = read_next_edit(texts, self.prediction.text if self.prediction else None)
        if edit is None:
            raise InvalidRequest(NO_CHAT, param="messages")
        return edit

    def to_request(self) -> CompletionRequest:
        edit = self.edit
        request = self.to_editor_request(edit.prefix, edit.suffix, edit.editor)
        return replace(request, stops=(*request.stops, *edit.stops), may_replace=True)

    async def reply(self, completion: Completion) -> Json:
        return await self._reply(completion, "chat.completion", "message")

    async def events(self, completion: Completion) -> AsyncGenerator[Json, None]:
        # How the answer begins depends on all of the text.
        yield await self._reply(completion, "chat.completion.chunk", "delta")

    async def _reply(self, completion: Completion, kind: str, field: str) -> Json:
        reply: dict[str, Any] = await whole_reply(completion)
        [choice] = reply["choices"]
        content = self.edit.answer(choice["text"], choice["replace_length"])
        message = {"role": "assistant", "content": content}
        # Copilot drops an answer that ran out of tokens, though ours is a whole edit even then.
        choices = [{"index": 0, field: message, "finish_reason": "stop"}]
        return reply | {"object": kind, "choices": choices}

"""The calls to the proxy: a suggestion in Copilot's dialect, and what became of it."""

import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from copilot_proxy.clients.lsp.open_files import Name
from copilot_proxy.clients.lsp.positions import Sides
from copilot_proxy.clients.lsp.relevance import Passage
from copilot_proxy.errors import ProxyError
from copilot_proxy.network.addresses import is_loopback
from copilot_proxy.network.client import EditorClient, completions_url

# In characters: more than a model will be shown, and far less than a body may hold.
REACH = 64_000
MAX_LINE_DROPPED = 1_000

SURE: Mapping[str, object] = {}
BEST_GUESS: Mapping[str, object] = {"min_confidence": 0}
ALTERNATIVES: Mapping[str, object] = {"min_confidence": 0, "n": 2, "temperature": 0.8}


class Question(NamedTuple):
    sides: Sides
    name: Name
    language: str
    passages: Sequence[Passage]


class Suggestion(NamedTuple):
    text: str
    num_replaced: int  # code points after the cursor
    completion_id: str
    choice_index: int


class NoSuggestions(ProxyError):
    def __init__(self, message: str, *, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status  # None: nothing answered


class _Choice(BaseModel):
    text: str
    replace_length: int = 0


class _Completion(BaseModel):
    id: str = ""
    choices: list[_Choice]


class _Models(BaseModel):
    data: list[object]


_Reply = TypeVar("_Reply", bound=BaseModel)


class Proxy:
    def __init__(self, url: str, api_key: str | None) -> None:
        self.route = completions_url(url)
        self.has_key = bool(api_key) or "/key/" in self.route.path
        self._client = EditorClient(self.route, api_key, str(uuid.uuid4()))

    @property
    def place(self) -> str:
        return self.route.netloc.decode()  # the path may hold a key

    @property
    def is_on_this_machine(self) -> bool:
        return is_loopback(self.route.host)

    async def check(self) -> None:
        await self._call(self._beside("models"), None, _Models)

    async def suggest(self, question: Question, manner: Mapping[str, object]) -> list[Suggestion]:
        """Cancelling this closes the connection."""
        others = (f"Compare this snippet from {path}:\n{text}" for path, text in question.passages)
        context = [f"Path: {question.name.path}", *others]
        extra = {"language": question.language, "context": context}
        if self.is_on_this_machine:  # it tells the server which workspace holds the file
            extra["absolute_path"] = question.name.absolute_path
        body = {
            "prompt": _end_of(question.sides.prefix),
            "suffix": question.sides.suffix[:REACH],
            "nwo": question.name.repo,
            "extra": extra,
            "replace": True,
            **manner,
        }
        reply = await self._call(self.route, body, _Completion)
        return [
            Suggestion(choice.text, choice.replace_length, reply.id, index)
            for index, choice in enumerate(reply.choices)
            if choice.text
        ]

    async def report(
        self, event: Literal["view", "select"], completion_id: str, index: int
    ) -> None:
        """For the user's own counts, which are not worth a warning."""
        body = {"type": event, "completion_id": completion_id, "choice_index": index}
        with suppress(httpx.TransportError):
            await self._client.call(self._beside("events"), body)

    async def close(self) -> None:
        await self._client.close()

    def _beside(self, name: str) -> httpx.URL:
        base = self.route.path.removesuffix("/completions").partition("/v1/engines/")[0]
        return self.route.copy_with(path=f"{base.removesuffix('/v1')}/v1/{name}")

    async def _call(
        self, url: httpx.URL, body: Mapping[str, object] | None, expected: type[_Reply]
    ) -> _Reply:
        try:
            reply = await self._client.call(url, body)
        except httpx.TransportError as cause:
            raise NoSuggestions(f"no answer from {self.place} ({cause}).") from None
        if reply.is_success:
            with suppress(ValidationError):
                return expected.model_validate_json(reply.content)
        raise NoSuggestions(self._explain(reply), status=reply.status_code)

    def _explain(self, reply: httpx.Response) -> str:
        if reply.status_code == 401:
            return f"{self.place} needs a valid key."
        try:
            cause = str(reply.json()["error"]["message"])
        except (ValueError, LookupError, TypeError):
            cause = "That is no completion. Is the URL right?"
        return f"{self.place} answered {reply.status_code}. {cause[:300]}"


def _end_of(prefix: str) -> str:
    """Cut in large steps, so that the start stays still while the end grows."""
    if not (start := max(len(prefix) // REACH - 1, 0) * REACH):
        return prefix
    return prefix[prefix.find("\n", start, start + MAX_LINE_DROPPED) + 1 or start :]

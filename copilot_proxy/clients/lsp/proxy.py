"""The calls to the proxy: a suggestion in Copilot's dialect, and what became of it."""

import asyncio
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

import httpx
from pydantic import BaseModel, NonNegativeInt, ValidationError

from copilot_proxy.clients.lsp.open_files import Name
from copilot_proxy.clients.lsp.positions import Sides
from copilot_proxy.clients.lsp.relevance import Passage
from copilot_proxy.errors import ProxyError
from copilot_proxy.network.addresses import is_loopback
from copilot_proxy.network.client import Body, Endpoint, NoAnswer, ServerClient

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


Identity = tuple[str, int]  # a completion's id, and the index of one of its choices


class Suggestion(NamedTuple):
    text: str
    num_replaced: int  # code points after the cursor
    completion_id: str
    choice_index: int

    @property
    def identity(self) -> Identity:
        return self.completion_id, self.choice_index


class Event(NamedTuple):
    """What became of a suggestion, or of a next edit."""

    type: str
    completion_id: str
    choice_index: int = 0
    characters: int | None = None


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


class Offer(BaseModel):
    """A next edit: whole lines in place of those that begin at `line`."""

    id: str
    path: str
    line: NonNegativeInt
    old: str
    new: str
    source: str


class _NextEdit(BaseModel):
    edit: Offer | None


class _Models(BaseModel):
    data: list[object]


_Reply = TypeVar("_Reply", bound=BaseModel)


class Proxy:
    def __init__(self) -> None:
        self._client: ServerClient | None = None
        self._headers = {"X-Editor-Id": str(uuid.uuid4()), "X-Reported-Events": "view, select"}
        self._reporting = asyncio.Lock()  # a later event may correct an earlier one

    @property
    def endpoint(self) -> Endpoint | None:
        return self._client.endpoint if self._client else None

    @property
    def is_on_this_machine(self) -> bool:
        endpoint = self.endpoint
        return bool(endpoint and (endpoint.owner_token or is_loopback(endpoint.route.host)))

    async def point_at(self, endpoint: Endpoint | None) -> None:
        earlier = self._client
        self._client = ServerClient(endpoint, self._headers) if endpoint else None
        if earlier:
            await earlier.close()

    async def check(self) -> None:
        await self._call("/v1/models", None, _Models)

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
        reply = await self._call(None, body, _Completion)
        return [
            Suggestion(choice.text, choice.replace_length, reply.id, index)
            for index, choice in enumerate(reply.choices)
            if choice.text
        ]

    async def next_edit(self, body: Body) -> Offer | None:
        return (await self._call("/v1/next-edit", body, _NextEdit)).edit

    async def report(self, event: Event) -> None:
        """Send an event for the user's statistics. A failure is not worth a warning."""
        with suppress(NoSuggestions):
            async with self._reporting:
                await self._send("/v1/events", event._asdict())

    async def _send(self, path: str | None, body: Body | None) -> tuple[httpx.Response, str]:
        """Return the reply, and where it came from."""
        if (client := self._client) is None:
            raise NoSuggestions("no server of yours is running.")
        try:
            return await client.call(path, body), client.endpoint.place
        except NoAnswer as error:
            raise NoSuggestions(str(error)) from None

    async def _call(self, path: str | None, body: Body | None, expected: type[_Reply]) -> _Reply:
        reply, place = await self._send(path, body)
        if reply.is_success:
            with suppress(ValidationError):
                return expected.model_validate_json(reply.content)
        raise NoSuggestions(_explain(reply, place), status=reply.status_code)


def _explain(reply: httpx.Response, place: str) -> str:
    if reply.status_code == 401:
        return f"{place} needs a valid key."
    try:
        cause = str(reply.json()["error"]["message"])
    except (ValueError, LookupError, TypeError):
        cause = "That is no completion. Is the URL right?"
    return f"{place} answered {reply.status_code}. {cause[:300]}"


def _end_of(prefix: str) -> str:
    """Cut in large steps, so that the start stays still while the end grows."""
    if not (start := max(len(prefix) // REACH - 1, 0) * REACH):
        return prefix
    return prefix[prefix.find("\n", start, start + MAX_LINE_DROPPED) + 1 or start :]

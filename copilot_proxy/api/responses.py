"""Sends whole and streamed replies, and cancels their work if the client hangs up."""

import asyncio
import json
from collections.abc import AsyncGenerator, Awaitable, Mapping
from contextlib import aclosing, suppress
from typing import TypeVar

from fastapi import Request, Response
from sse_starlette import ServerSentEvent
from starlette.requests import ClientDisconnect
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from copilot_proxy.api.dialects.body import Json

T = TypeVar("T")

EVENT_STREAM = "text/event-stream"
DONE = ServerSentEvent("[DONE]", sep="\n").encode()  # editors split events at LF alone
# The last of these keeps nginx from holding events back.
STREAM_HEADERS = {
    "Content-Type": EVENT_STREAM,
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",
}


class EventStream(StreamingResponse):
    """Sends events until they end or the client hangs up, and then closes their generator.

    sse-starlette's own response would cut streams off at SIGTERM, where we let them finish, and
    its watcher for that would wake an idle server twice a second.
    """

    def __init__(
        self, first: Json, rest: AsyncGenerator[Json, None], headers: Mapping[str, str]
    ) -> None:
        self._rest = rest
        super().__init__(self._encode(first), headers={**STREAM_HEADERS, **headers})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._rest):
            with suppress(ClientDisconnect):
                await _while_connected(receive, self.stream_response(send))

    async def _encode(self, first: Json) -> AsyncGenerator[bytes, None]:
        yield as_event(first)
        async for event in self._rest:
            yield as_event(event)
        yield DONE


async def whole_json(
    http: Request, reply: Awaitable[Json | list[Json]], headers: Mapping[str, str]
) -> Response:
    body = _compact(await _while_connected(http.receive, reply))
    return Response(body, headers=headers, media_type="application/json")


async def event_stream(
    http: Request, events: AsyncGenerator[Json, None], headers: Mapping[str, str]
) -> Response:
    # Until the first event is in hand, a failure can still be a status code.
    return EventStream(await _while_connected(http.receive, anext(events)), events, headers)


def as_event(value: Json) -> bytes:
    # Twinny splits each line at "data:", and would lose an event whose text holds it.
    return ServerSentEvent(_compact(value).replace("data:", "data\\u003a"), sep="\n").encode()


def _compact(value: Json | list[Json]) -> str:
    # ASCII only: some clients split lines at U+2028, or decode each network chunk by itself.
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


async def _while_connected(receive: Receive, work: Awaitable[T]) -> T:
    # Once the body has been read, the only message left to come is the hang-up.
    working, hang_up = asyncio.ensure_future(work), asyncio.ensure_future(receive())
    try:
        await asyncio.wait([working, hang_up], return_when=asyncio.FIRST_COMPLETED)
    finally:
        hang_up.cancel()
        if is_unfinished := working.cancel():
            await asyncio.wait([working])
    if is_unfinished:
        raise ClientDisconnect
    return working.result()

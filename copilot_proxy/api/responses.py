"""Replies that are worked out only while their client stays connected."""

import asyncio
import json
import logging
from collections.abc import AsyncGenerator, Awaitable, Mapping
from contextlib import aclosing
from typing import TypeVar

import anyio
from fastapi import Request, Response
from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.requests import ClientDisconnect

from copilot_proxy.api.dialects.body import Json

T = TypeVar("T")

EVENT_STREAM = "text/event-stream"
DONE = ServerSentEvent("[DONE]", sep="\n")

logging.getLogger("sse_starlette").setLevel(logging.INFO)  # its debug lines quote each event


class EventStream(EventSourceResponse):
    @staticmethod
    async def _listen_for_exit_signal() -> None:
        # The library would cut every stream off at SIGTERM, where we let them finish, and its
        # watcher would wake an idle server twice a second.
        await anyio.sleep_forever()


async def whole_json(
    http: Request, reply: Awaitable[Json | list[Json]], headers: Mapping[str, str]
) -> Response:
    body = _compact(await _while_connected(http, reply))
    return Response(body, headers=headers, media_type="application/json")


async def event_stream(
    http: Request, events: AsyncGenerator[Json, None], headers: Mapping[str, str]
) -> Response:
    # Until the first event is in hand, a failure can still be a status code.
    first = await _while_connected(http, anext(events))

    async def all_events() -> AsyncGenerator[ServerSentEvent, None]:
        async with aclosing(events):
            yield as_event(first)
            async for event in events:
                yield as_event(event)
        yield DONE

    # Editors split events at LF alone, and take a ping for a broken one.
    headers = {"Content-Type": EVENT_STREAM, "Cache-Control": "no-cache", **headers}
    return EventStream(all_events(), headers=headers, sep="\n", ping=0)


def as_event(value: Json) -> ServerSentEvent:
    # Twinny splits each line at "data:", and would lose an event whose text holds it.
    return ServerSentEvent(_compact(value).replace("data:", "data\\u003a"), sep="\n")


def _compact(value: Json | list[Json]) -> str:
    # ASCII only: some clients split lines at U+2028, or decode each network chunk by itself.
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


async def _while_connected(http: Request, work: Awaitable[T]) -> T:
    # Once the body has been read, the only message left to come is the hang-up.
    working, hang_up = asyncio.ensure_future(work), asyncio.ensure_future(http.receive())
    try:
        await asyncio.wait([working, hang_up], return_when=asyncio.FIRST_COMPLETED)
    finally:
        hang_up.cancel()
        if is_unfinished := working.cancel():
            await asyncio.wait([working])
    if is_unfinished:
        raise ClientDisconnect
    return working.result()

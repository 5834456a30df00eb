"""Turns every failure into a status code and OpenAI's error body."""

import asyncio
import logging
import traceback
from collections.abc import Awaitable
from contextlib import suppress
from typing import NamedTuple

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from copilot_proxy import errors
from copilot_proxy.api.responses import DONE, EVENT_STREAM, as_event
from copilot_proxy.errors import DeadlineExceeded, Unavailable
from copilot_proxy.monitoring.record import CLIENT_LEFT, Fault

logger = logging.getLogger(__name__)

ERROR_REPLY_SECONDS = 2  # the client may be one that has stopped reading

HTTP_STATUS: dict[type[Exception], int] = {
    errors.InvalidRequest: 400,
    errors.Unauthorized: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.BodyTooLarge: 413,
    errors.RateLimited: 429,
    ClientDisconnect: CLIENT_LEFT,
    errors.ProxyError: 500,
    errors.TryLater: 503,  # not 429, which silences Copilot for ten seconds
    errors.DeadlineExceeded: 504,
    errors.EngineTimeout: 504,
}


class ErrorReply(NamedTuple):
    status: int
    body: dict[str, object]


def describe_error(request: Request, error: Exception) -> ErrorReply:
    """Return the error's status and body, and note the fault for the request's log line."""
    status = next((HTTP_STATUS[kind] for kind in type(error).mro() if kind in HTTP_STATUS), None)
    message = str(error)
    if isinstance(error, HTTPException):
        status, message = error.status_code, f"{error.detail}: /docs lists this server's routes."
    elif status is None:
        # An unforeseen exception's own message could quote the user's code.
        stack = "".join(traceback.format_tb(error.__traceback__))
        logger.error("A request failed with %s:\n%s", type(error).__name__, stack)
        status, message = 500, "The server failed; its log says where."
    # A refusal may quote a piece of the request, so only the client is told why.
    request.state.fault = Fault(type(error).__name__, message if status >= 500 else None)
    details = {
        "message": message,
        "type": "invalid_request_error" if status < 500 else "server_error",
        "param": error.param if isinstance(error, errors.InvalidRequest) else None,
        "code": None,
    }
    return ErrorReply(status, {"error": details})


async def error_response(request: Request, error: Exception) -> Response:
    status, body = describe_error(request, error)
    return JSONResponse(body, status, _headers_for(error))


def _headers_for(error: Exception) -> dict[str, str]:
    match error:
        case HTTPException():
            return dict(error.headers or {})
        case errors.Unauthorized():
            return {"WWW-Authenticate": "Bearer"}
        case errors.TryLater():
            return {"Retry-After": str(error.retry_after)}
    return {}


class Failures:
    """Ends a request that fails, runs out of time or is cut off by shutdown."""

    def __init__(self, app: ASGIApp, deadline: float) -> None:
        self._app = app
        self._deadline = deadline

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        head: Message | None = None

        async def send_and_note(message: Message) -> None:
            nonlocal head
            await send(message)
            head = head or message

        try:
            await self._run_until_deadline(scope, receive, send_and_note)
        except Exception as error:
            sending: Awaitable[None]
            if head is None:
                sending = (await error_response(Request(scope), error))(scope, receive, send)
            elif (b"content-type", EVENT_STREAM.encode()) in head["headers"]:
                ending = as_event(describe_error(Request(scope), error).body) + DONE
                sending = send({"type": "http.response.body", "body": ending})
            else:
                raise
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(sending, ERROR_REPLY_SECONDS)

    async def _run_until_deadline(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await asyncio.wait_for(self._app(scope, receive, send), self._deadline or None)
        except asyncio.TimeoutError:
            raise DeadlineExceeded("The request ran past the server's --deadline.") from None
        except asyncio.CancelledError:
            # Only the server cancels a request's task, when its time to drain is up.
            raise Unavailable("The server is shutting down.") from None

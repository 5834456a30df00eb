"""Limits on a connection, and on how much one caller may ask. They apply before a body is read."""

import asyncio
import math
import socket
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from copilot_proxy.errors import BodyTooLarge, Busy, RateLimited

MAX_HEAD_BYTES = 64 * 2**10
HEAD_SECONDS = 30
STALLED_SECONDS = 30

_HEAD_TOO_LONG = f"The headers are over the limit of {MAX_HEAD_BYTES} bytes."


class BoundedProtocol(HttpToolsProtocol):
    """Limits the size and the time of a request's head, and serves a declined upgrade's body.

    uvicorn has no option for either with httptools, so this builds on its protocol class, which is
    not public. pyproject.toml therefore pins uvicorn, and tests/api/test_connections.py checks it.
    """

    _is_in_head = True
    _num_unused = 0  # bytes since the last that were part of a body, or ended a head
    _head_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_head_timer()
        if hasattr(socket, "TCP_USER_TIMEOUT"):
            # Closing waits for unsent data, so only the kernel can drop a client that takes none.
            option = socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, STALLED_SECONDS * 1000
            transport.get_extra_info("socket").setsockopt(*option)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_head_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._num_unused += len(data)
        try:
            while data:
                data = self._parse(data)
        except httptools.HttpParserError as error:
            is_too_long = isinstance(error.__context__, BodyTooLarge)
            self.send_400_response(
                _HEAD_TOO_LONG if is_too_long else "This is not an HTTP request."
            )
            return
        if self._num_unused > MAX_HEAD_BYTES:  # also of trailers, which follow a body in chunks
            self.send_400_response(_HEAD_TOO_LONG)
        elif self._num_unused and self._is_in_head:
            self._start_head_timer()

    def _parse(self, data: bytes) -> bytes:
        """Feed the parser, and return what must be fed to it again after a declined upgrade."""
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as stop:
            if self.parser.get_method() == b"CONNECT":
                raise httptools.HttpParserError from None
            # A server may decline an upgrade, but this parser has already skipped the body.
            head = self._head_without_upgrade()
            self.parser = httptools.HttpRequestParser(self)
            return head + data[stop.args[0] :]
        return b""

    def _head_without_upgrade(self) -> bytes:
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        fields = (b"%b: %b\r\n" % field for field in self.headers if field[0] != b"upgrade")
        return b"%b %b HTTP/%b\r\n%b\r\n" % (method, self.url, version, b"".join(fields))

    def on_headers_complete(self) -> None:
        # A head may arrive whole, in one read with the start of its body.
        sizes = (len(name) + len(b": \r\n") + len(value) for name, value in self.headers)
        if len(self.url) + sum(sizes) > MAX_HEAD_BYTES:
            raise BodyTooLarge(_HEAD_TOO_LONG)
        self._is_in_head, self._num_unused = False, 0
        self._stop_head_timer()
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._num_unused = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._is_in_head, self._num_unused = True, 0
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def _start_head_timer(self) -> None:
        if self._head_timer is None:
            self._head_timer = self.loop.call_later(HEAD_SECONDS, self.transport.close)

    def _stop_head_timer(self) -> None:
        if self._head_timer is not None:
            self._head_timer.cancel()
            self._head_timer = None


MINUTE = 60.0


class RateLimiter:
    """Gives each caller a token bucket of a minute's requests, stored as the time it is full."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._full_at: dict[Hashable, float] = {}
        self._swept_at = clock()

    def spend(self, caller: Hashable, per_minute: int) -> None:
        now = self._clock()
        if now - self._swept_at > MINUTE:
            self._full_at = {who: at for who, at in self._full_at.items() if at > now}
            self._swept_at = now
        full_at = max(self._full_at.get(caller, now), now) + MINUTE / per_minute
        if (wait := round(full_at - now - MINUTE, 3)) > 0:
            message = "You are over your limit of requests a minute."
            raise RateLimited(message, retry_after=math.ceil(wait))
        self._full_at[caller] = full_at


class OpenRequests:
    """Limits a caller's open requests, and so the memory that it can hold ahead of the queue."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._counts: Counter[str] = Counter()

    @contextmanager
    def one_more(self, caller: str) -> Iterator[None]:
        if self._counts[caller] >= self._limit:
            raise Busy("You have too many requests open at once. The limit is --max-requests.")
        self._counts[caller] += 1
        try:
            yield
        finally:
            self._counts[caller] -= 1
            if not self._counts[caller]:
                del self._counts[caller]

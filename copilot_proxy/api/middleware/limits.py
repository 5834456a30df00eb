"""Limits on a connection, and on how much one caller may ask. No body is read before them."""

import asyncio
import math
import socket
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from copilot_proxy.errors import Busy, RateLimited

MAX_HEAD_BYTES = 64 * 2**10
HEAD_SECONDS = 30
STALLED_SECONDS = 30


class BoundedProtocol(HttpToolsProtocol):
    """By itself, uvicorn collects a request's headers without end."""

    _head_bytes: int | None = 0  # None while a body is being read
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
        if self._head_bytes is not None:
            self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes and not self.transport.is_closing():
            self._start_head_timer()
            if self._head_bytes > MAX_HEAD_BYTES:
                self.send_400_response(f"The headers are over the limit of {MAX_HEAD_BYTES} bytes.")

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        self._stop_head_timer()
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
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
    """A token bucket that holds a minute's requests, kept as the time when it is full again."""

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
    """Bounds the memory and the tokenizing that a caller can have ahead of the queue."""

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

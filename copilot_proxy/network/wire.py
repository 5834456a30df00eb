"""HTTP/1.1 exchanges that can be dropped at any moment.

Nearly every keystroke cancels a request. httpx leaks the connection when that comes while it is
opening or closing one, so this drives h11, the parser beneath it, directly.
"""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

import anyio
import h11
import httpx

CONNECT_SECONDS = 5.0
IDLE_SECONDS = 3.0  # servers close a connection after 5


class CannotConnect(Exception):
    """Its cause says why."""


class Link:
    """One connection. It raises OSError or h11.ProtocolError if that is lost."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._http = h11.Connection(h11.CLIENT)
        self._patience = 0.0
        self._idle_since = time.monotonic()

    async def send(self, request: h11.Request, body: bytes, patience: float) -> h11.Response:
        """Raises TimeoutError, here or in the body, after `patience` seconds of silence."""
        self._patience = patience
        events = (request, h11.Data(data=body), h11.EndOfMessage())
        try:
            if self._writer.is_closing():
                raise ConnectionResetError
            self._writer.write(b"".join(self._http.send(event) or b"" for event in events))
            while not isinstance(event := await self._next_event(), h11.Response):
                if not isinstance(event, h11.InformationalResponse):
                    raise ConnectionResetError
        except BaseException:
            self.drop()
            raise
        return event

    async def parts(self) -> AsyncIterator[bytes]:
        while isinstance(event := await self._next_event(), h11.Data):
            yield bytes(event.data)

    async def read(self) -> bytes:
        return b"".join([part async for part in self.parts()])

    def rest(self) -> bool:
        """Make it ready for another exchange, if the last one ended in good order."""
        if is_reusable := self._http.our_state is self._http.their_state is h11.DONE:
            self._http.start_next_cycle()
            self._idle_since = time.monotonic()
        return is_reusable

    def is_fresh(self, idle_seconds: float) -> bool:
        is_lost = self._reader.at_eof() or self._writer.is_closing()
        return not is_lost and time.monotonic() - self._idle_since < idle_seconds

    def drop(self) -> None:
        self._writer.transport.abort()

    async def _next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            with anyio.fail_after(self._patience):
                self._http.receive_data(await self._reader.read(2**16))
        return event


class Wire:
    def __init__(
        self,
        root: httpx.URL,
        headers: Mapping[str, str],
        tls: ssl.SSLContext,
        idle_seconds: float = IDLE_SECONDS,
    ) -> None:
        self._idle_seconds = idle_seconds
        self._root = root
        self._headers = {"Host": root.netloc.decode(), "Accept-Encoding": "identity", **headers}
        self._tls = tls if root.scheme == "https" else None
        self._idle: list[Link] = []  # the longest idle first

    @asynccontextmanager
    async def exchange(
        self, path: str, body: bytes | None, *, patience: float
    ) -> AsyncIterator[tuple[h11.Response, Link]]:
        """A GET, or a POST of JSON. Leaving before the reply's end drops the connection."""
        headers = dict(self._headers)
        if body is not None:
            headers |= {"Content-Type": "application/json", "Content-Length": str(len(body))}
        request = h11.Request(
            method="GET" if body is None else "POST",
            target=self._root.raw_path.decode().rstrip("/") + path,
            headers=list(headers.items()),
        )
        reply = None
        if link := self._take_idle():
            # The server may have just closed it, as llama-server does after every stream.
            with suppress(ConnectionError, ssl.SSLError, h11.RemoteProtocolError):
                reply = await link.send(request, body or b"", patience)
        if link is None or reply is None:
            link = await self._connect()
            reply = await link.send(request, body or b"", patience)
        try:
            yield reply, link
        finally:
            if link.rest():
                self._idle.append(link)
            else:
                link.drop()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().drop()

    def _take_idle(self) -> Link | None:
        while self._idle and not self._idle[0].is_fresh(self._idle_seconds):
            self._idle.pop(0).drop()
        while self._idle:
            if (link := self._idle.pop()).is_fresh(self._idle_seconds):
                return link
            link.drop()
        return None

    async def _connect(self) -> Link:
        host, port = self._root.raw_host.decode(), self._root.port or (443 if self._tls else 80)
        try:
            with anyio.fail_after(CONNECT_SECONDS):
                return Link(*await asyncio.open_connection(host, port, ssl=self._tls))
        except (OSError, UnicodeError) as error:
            raise CannotConnect from error

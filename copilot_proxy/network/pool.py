"""Connections to one server, for requests that may be cancelled at any moment.

Nearly every keystroke cancels one. httpx leaks the connection when that comes while it is opening
or closing it, and aiohttp does not.
"""

import asyncio
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from types import SimpleNamespace
from typing import Any, cast

import aiohttp
import aiohttp_socks
import anyio
from yarl import URL

CONNECT_SECONDS = 5.0
IDLE_SECONDS = 3.0  # servers close a connection after 5
_JSON = {"Content-Type": "application/json"}


class CannotConnect(OSError):
    """No connection could be opened. The exception's cause says why."""


class _NotTrusted(Exception):
    """The server failed the check. aiohttp would take an OSError for a fault of the network."""


class _CheckingConnector(aiohttp.TCPConnector):
    is_trusted: Callable[[], bool]

    async def connect(self, *arguments: Any, **options: Any) -> aiohttp.connector.Connection:
        connection = await super().connect(*arguments, **options)
        # Only after connecting: a check before it would leave time for the port to change hands.
        if not self.is_trusted():
            connection.close()
            raise _NotTrusted
        return connection


class _SocksConnector(_CheckingConnector, aiohttp_socks.ProxyConnector):
    pass


class Pool:
    """Keeps connections to one server. It follows no redirect and keeps no cookie."""

    def __init__(
        self,
        headers: Mapping[str, str],
        tls: ssl.SSLContext,
        idle_seconds: float = IDLE_SECONDS,
        *,
        proxy: str | None = None,
        is_trusted: Callable[[], bool] = lambda: True,
    ) -> None:
        """`is_trusted` is asked for each request, after connecting and before sending."""
        is_socks = proxy is not None and proxy.startswith("socks")
        self._http_proxy = None if is_socks else proxy
        self._socks_proxy = proxy if is_socks else None
        self._is_trusted = is_trusted
        self._headers = {"Accept-Encoding": "identity", **headers}
        self._tls = tls
        self._idle_seconds = idle_seconds
        self._session: aiohttp.ClientSession | None = None  # it needs a running loop

    @asynccontextmanager
    async def exchange(
        self, url: str, body: bytes | None, *, patience: float
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A GET, or a POST of JSON. Leaving before the reply's end drops the connection.

        Raises CannotConnect, TimeoutError after `patience` seconds of silence, or another OSError.
        """
        try:
            # aiohttp's own clock starts only once the server has taken the whole body.
            with anyio.fail_after(CONNECT_SECONDS + patience):
                reply = await self._send(URL(url, encoded=True), body, patience)
            try:
                yield reply
            finally:
                reply.release()
        except _NotTrusted:
            raise CannotConnect from PermissionError("your server is no longer there")
        except (aiohttp_socks.ProxyConnectionError, aiohttp_socks.ProxyError, EOFError) as error:
            raise CannotConnect from ConnectionError(f"the SOCKS proxy failed: {error}")
        except aiohttp.ClientConnectorCertificateError as error:
            raise CannotConnect from error.certificate_error
        except aiohttp.ClientConnectorError as error:
            raise CannotConnect from error.os_error
        except (aiohttp.InvalidURL, UnicodeError) as error:
            raise CannotConnect from UnicodeError(type(error).__name__)
        except aiohttp.ConnectionTimeoutError:
            raise CannotConnect from TimeoutError()
        except asyncio.TimeoutError:  # not the built-in one before Python 3.11
            raise TimeoutError from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError):
            # aiohttp's words may quote the URL, which may hold a key.
            raise ConnectionError("the reply was cut short, or is not HTTP") from None

    async def close(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            await session.close()

    async def _send(self, url: URL, body: bytes | None, patience: float) -> aiohttp.ClientResponse:
        self._session = session = self._session or self._open()
        while True:
            attempt = SimpleNamespace(was_idle=False)
            try:
                return await session.request(
                    "GET" if body is None else "POST",
                    url,
                    data=body,
                    headers=None if body is None else _JSON,
                    allow_redirects=False,
                    proxy=self._http_proxy,
                    timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=patience),
                    trace_request_ctx=attempt,
                )
            except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, ConnectionError):
                # The server may have just closed it, as llama-server does after every stream.
                # aiohttp sends only a GET again.
                if not attempt.was_idle:
                    raise

    def _open(self) -> aiohttp.ClientSession:
        tracing = aiohttp.TraceConfig()
        tracing.on_connection_reuseconn.append(_note_reuse)
        options: dict[str, Any] = {
            "ssl": self._tls,
            "limit": 0,
            "keepalive_timeout": self._idle_seconds,
            "use_dns_cache": False,
        }
        socks = self._socks_proxy
        connector = cast(
            _CheckingConnector,
            _SocksConnector.from_url(socks, **options) if socks else _CheckingConnector(**options),
        )
        connector.is_trusted = self._is_trusted
        return aiohttp.ClientSession(
            connector=connector,
            headers=self._headers,
            cookie_jar=aiohttp.DummyCookieJar(),
            trace_configs=[tracing],
        )


async def _note_reuse(_: aiohttp.ClientSession, context: SimpleNamespace, __: object) -> None:
    context.trace_request_ctx.was_idle = True

"""The one HTTP client of this project's commands and language server."""

import asyncio
import json
import os
import re
import socket
import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import httpx
import truststore

from converter.errors import DownloadError
from converter.proxies import proxy_for
from copilot_proxy.errors import SetupError
from copilot_proxy.network.addresses import OWNER_TOKEN_HEADER, is_loopback

TIMEOUT_SECONDS = 600
KEEP_ALIVE_SECONDS = 60  # longer than a typist's pause, and shorter than the server's own

_COMPLETIONS = re.compile(r"(?:/v1(?:/engines/.+)?)?/completions$")

Body = Mapping[str, object]


class NoAnswer(SetupError):
    """The server could not be reached, or did not reply."""


def completions_url(text: str) -> httpx.URL:
    """Return the completions route, given a server's address, its base URL, or the route itself."""
    try:
        url = httpx.URL(text if "://" in text else f"http://{text}")
        url.host.encode("idna")  # as the resolver will, where a failure is no HTTP error
    except (httpx.InvalidURL, UnicodeError):
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or not 0 <= (url.port or 0) < 2**16:
        raise SetupError("--url must look like http://127.0.0.1:5000.")
    if url.userinfo:
        raise SetupError("--url cannot hold a user and password. Give a key with --api-key.")
    path = url.path.rstrip("/")
    if not path.endswith("/completions"):
        path = path.removesuffix("/v1") + "/v1/completions"
    return url.copy_with(path=path)


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A server, and what to tell it of who is calling."""

    route: httpx.URL
    api_key: str | None = field(default=None, repr=False)
    owner_token: str | None = field(default=None, repr=False)
    # For a server that we found ourselves. Nothing is sent on a new connection unless this holds.
    is_trusted: Callable[[], bool] = lambda: True

    @classmethod
    def named(cls, url: str, api_key: str | None = None) -> "Endpoint":
        """A server that the user named is taken at their word."""
        return cls(completions_url(url), api_key)

    def __post_init__(self) -> None:
        if self.api_key and not (self.api_key.isascii() and self.api_key.isprintable()):
            raise SetupError("--api-key holds characters that no header can carry.")

    @property
    def place(self) -> str:
        return self.route.netloc.decode()  # the path may hold a key

    @property
    def base(self) -> str:
        return _COMPLETIONS.sub("", str(self.route.copy_with(query=None, fragment=None)))

    @property
    def headers(self) -> dict[str, str]:
        key = {"Authorization": f"Bearer {self.api_key.strip()}"} if self.api_key else {}
        return key | ({OWNER_TOKEN_HEADER: self.owner_token} if self.owner_token else {})


class ServerClient:
    """Cancelling a call closes its connection, as an editor does at nearly every key."""

    def __init__(
        self,
        endpoint: Endpoint,
        headers: Mapping[str, str] | None = None,
        *,
        uses_proxy: bool = False,
    ) -> None:
        from copilot_proxy.network.pool import Pool  # commands that call nobody are spared aiohttp

        self.endpoint = endpoint
        self._pool = Pool(
            {**endpoint.headers, **(headers or {})},
            truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            KEEP_ALIVE_SECONDS,
            proxy=_proxy_for(endpoint.route) if uses_proxy else None,
            is_trusted=endpoint.is_trusted,
        )

    async def call(
        self, path: str | None, body: Body | None = None, *, seconds: float | None = None
    ) -> httpx.Response:
        """POST the body, or GET if there is none. With no path, it is the completions route."""
        url = self.endpoint.base + path if path else str(self.endpoint.route)
        data = None if body is None else json.dumps(body).encode()
        try:
            async with self._pool.exchange(url, data, patience=seconds or TIMEOUT_SECONDS) as reply:
                return httpx.Response(reply.status, content=await reply.read())
        except OSError as error:
            reason = _in_words(error.__cause__ or error)
            raise NoAnswer(f"No answer from {self.endpoint.place} ({reason}).") from None

    async def close(self) -> None:
        await self._pool.close()


def ask(
    endpoint: Endpoint, path: str | None, body: Body | None = None, *, seconds: float
) -> httpx.Response:
    """Make one call, from code that is not asynchronous."""

    async def call_once() -> httpx.Response:
        client = ServerClient(endpoint, uses_proxy=True)
        try:
            return await client.call(path, body, seconds=seconds)
        finally:
            await client.close()

    return asyncio.run(call_once())


def _in_words(error: BaseException) -> str:
    if isinstance(error, TimeoutError):
        return "it took too long"
    if not (isinstance(error, OSError) and error.errno):
        return str(error) or type(error).__name__
    # Their numbers are not the system's. For the others, asyncio hides the system's own words.
    has_own_numbers = isinstance(error, ssl.SSLError | socket.gaierror)
    return str(error.strerror) if has_own_numbers else os.strerror(error.errno)


def _proxy_for(url: httpx.URL) -> str | None:
    # Code that is meant for this machine must not travel through a company's proxy.
    try:
        return None if is_loopback(url.host) else proxy_for(str(url))
    except DownloadError as error:
        raise SetupError(f"{error}.") from None

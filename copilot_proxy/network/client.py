"""How this project's own clients reach a server."""

import json
import ssl
from collections.abc import Mapping
from typing import Any

import httpx
import truststore

from copilot_proxy.errors import SetupError
from copilot_proxy.network.addresses import is_loopback

TIMEOUT_SECONDS = 600
KEEP_ALIVE_SECONDS = 60  # longer than a typist's pause, and shorter than the server's own


def completions_url(text: str) -> httpx.URL:
    """From a server's address, its base URL, or the route itself."""
    try:
        url = httpx.URL(text if "://" in text else f"http://{text}")
        url.host.encode("idna")  # as the resolver will, where a failure is no HTTP error
    except (httpx.InvalidURL, UnicodeError):
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or not 0 <= (url.port or 0) < 2**16:
        raise SetupError("--url must look like http://127.0.0.1:5000.")
    path = url.path.rstrip("/")
    if not path.endswith("/completions"):
        path = path.removesuffix("/v1") + "/v1/completions"
    return url.copy_with(path=path)


def http_options(url: httpx.URL, api_key: str | None) -> dict[str, Any]:
    """Keyword arguments for an `httpx.Client`."""
    if api_key and not (api_key.isascii() and api_key.isprintable()):
        raise SetupError("--api-key holds characters that no header can carry.")
    return {
        "headers": {"Authorization": f"Bearer {api_key.strip()}"} if api_key else {},
        "timeout": httpx.Timeout(TIMEOUT_SECONDS, connect=10),
        "verify": truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        # Code that is meant for this machine must not travel through a company's proxy.
        "trust_env": not is_loopback(url.host),
    }


class EditorClient:
    """Posts as an editor does: on every key, and hanging up on most. It uses no HTTP proxy."""

    def __init__(
        self,
        url: httpx.URL,
        api_key: str | None,
        editor_id: str,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        from copilot_proxy.network.pool import Pool  # the other clients are spared aiohttp

        options = http_options(url, api_key)
        headers = {**options["headers"], "X-Editor-Id": editor_id, **(headers or {})}
        self._url = url
        self._pool = Pool(headers, options["verify"], KEEP_ALIVE_SECONDS)

    async def post(self, body: Mapping[str, object]) -> httpx.Response:
        return await self.call(self._url, body)

    async def call(self, url: httpx.URL, body: Mapping[str, object] | None) -> httpx.Response:
        """With no body, a GET. Raises httpx.TransportError. Cancelling closes the connection."""
        data = None if body is None else json.dumps(body).encode()
        target = str(url.copy_with(userinfo=b""))
        try:
            async with self._pool.exchange(target, data, patience=TIMEOUT_SECONDS) as reply:
                return httpx.Response(reply.status, content=await reply.read())
        except OSError as error:
            cause = error.__cause__ or error
            raise httpx.TransportError(str(cause) or type(cause).__name__) from None

    async def close(self) -> None:
        await self._pool.close()

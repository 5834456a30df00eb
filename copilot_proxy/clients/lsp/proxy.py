"""Asks the proxy for a suggestion, in Copilot's dialect."""

import uuid
from collections.abc import Sequence

import httpx

from copilot_proxy.clients.lsp.positions import Sides
from copilot_proxy.clients.lsp.relevance import Passage
from copilot_proxy.errors import ProxyError
from copilot_proxy.network.client import EditorClient, completions_url

# In characters: more than a model will be shown, and far less than a body may hold.
REACH = 64_000


class NoSuggestions(ProxyError):
    def __init__(self, message: str, *, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Proxy:
    def __init__(self, url: str, api_key: str | None) -> None:
        route = completions_url(url)
        self._place = route.netloc.decode()  # the path may hold a key
        self._client = EditorClient(route, api_key, str(uuid.uuid4()))

    async def suggest(
        self,
        sides: Sides,
        *,
        path: str,
        language: str,
        passages: Sequence[Passage],
        is_by_hand: bool,
    ) -> str:
        """Cancelling this closes the connection."""
        others = (f"Compare this snippet from {other.path}:\n{other.text}" for other in passages)
        body = {
            "prompt": _end_of(sides.prefix),
            "suffix": sides.suffix[:REACH],
            "extra": {"language": language, "context": [f"Path: {path}", *others]},
            "min_confidence": 0 if is_by_hand else None,
        }
        try:
            reply = await self._client.post(body)
        except httpx.TransportError as cause:
            message = f"no answer from {self._place} ({cause}). Is `copilot-proxy serve` running?"
            raise NoSuggestions(message) from None
        if reply.is_success and (text := _text_at(reply, "choices", 0, "text")) is not None:
            return text
        raise NoSuggestions(self._explain(reply), status=reply.status_code)

    async def close(self) -> None:
        await self._client.close()

    def _explain(self, reply: httpx.Response) -> str:
        if reply.status_code == 401:
            return f"{self._place} needs a valid key: set COPILOT_PROXY_API_KEY or pass --api-key."
        cause = _text_at(reply, "error", "message") or "That is no completion. Is --url right?"
        return f"{self._place} answered {reply.status_code}. {cause[:300]}"


def _end_of(prefix: str) -> str:
    """Cut in large steps, so that the start stays still while the end grows."""
    start = max(len(prefix) // REACH - 1, 0) * REACH
    return prefix[start:].split("\n", 1)[-1] if start else prefix


def _text_at(reply: httpx.Response, *keys: str | int) -> str | None:
    try:
        value = reply.json()
        for key in keys:
            value = value[key]
    except (ValueError, LookupError, TypeError):
        return None
    return value if isinstance(value, str) else None

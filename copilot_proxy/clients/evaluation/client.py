"""Asks any OpenAI-style server for greedy completions, for `eval` and `bench`."""

from collections.abc import Mapping

import httpx

from copilot_proxy.errors import ProxyError
from copilot_proxy.network.client import EditorClient, completions_url


class CompletionClient:
    def __init__(
        self,
        url: str,
        *,
        model: str = "codegen",
        api_key: str | None = None,
        sends_suffix: bool = True,
        editor_id: str | None = "typist",
    ) -> None:
        """With no `editor_id`, the model is scored: no latency budget or confidence cut applies."""
        route = completions_url(url)
        headers = {"X-Count-Use": "false"}  # nobody is shown these suggestions
        if editor_id is None:
            headers["X-Full-Context"] = "true"
        self._client = EditorClient(route, api_key, editor_id or "", headers=headers)
        self._place = f"{route.host}:{route.port or route.scheme}"  # the whole URL may hold a key
        self._model = model
        self._sends_suffix = sends_suffix

    async def __aenter__(self) -> "CompletionClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()

    async def ask(self, fields: Mapping[str, object]) -> str:
        """Return the completion's text. Cancelling the call closes the connection."""
        body, place = {"model": self._model, "temperature": 0, **fields}, self._place
        if not self._sends_suffix:
            del body["suffix"]
        try:
            reply = await self._client.post(body)
        except httpx.HTTPError as error:
            raise ProxyError(f"No answer from {place}: {error}. Is the server running?") from None
        if not reply.is_success:
            hint = " Try --no-suffix." if self._sends_suffix and "suffix" in reply.text else ""
            raise ProxyError(f"{place} answered {reply.status_code}: {reply.text[:300]!r}.{hint}")
        try:
            text = reply.json()["choices"][0]["text"]
        except (ValueError, LookupError, TypeError):
            text = None
        if not isinstance(text, str):
            raise ProxyError(f"{place} did not answer with an OpenAI completion.")
        return text

"""Asks any OpenAI-style server for greedy completions, for `eval` and `bench`."""

from collections.abc import Mapping

from copilot_proxy.errors import ProxyError
from copilot_proxy.network.client import Endpoint, ServerClient


class CompletionClient:
    def __init__(
        self,
        server: Endpoint | str,
        *,
        model: str = "codegen",
        api_key: str | None = None,
        sends_suffix: bool = True,
        editor_id: str | None = "typist",
    ) -> None:
        """With no `editor_id`, the model is scored: no latency budget or confidence cut applies."""
        endpoint = server if isinstance(server, Endpoint) else Endpoint.named(server, api_key)
        headers = {"X-Count-Use": "false"}  # nobody is shown these suggestions
        headers |= {"X-Editor-Id": editor_id} if editor_id else {"X-Full-Context": "true"}
        self._client = ServerClient(endpoint, headers, uses_proxy=True)
        self._place = endpoint.place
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
        reply = await self._client.call(None, body)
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

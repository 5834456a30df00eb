"""The editor's end of a benchmark: it asks a server for one greedy suggestion at a time."""

from collections.abc import Mapping

import httpx

from copilot_proxy.clients.evaluation.client import no_answer, read_text
from copilot_proxy.network.client import EditorClient, completions_url


class BenchClient:
    def __init__(
        self,
        url: str,
        *,
        model: str = "codegen",
        api_key: str | None = None,
        sends_suffix: bool = True,
        editor_id: str = "typist",
    ) -> None:
        self._url = completions_url(url)
        self._client = EditorClient(self._url, api_key, editor_id, headers={"X-Count-Use": "false"})
        self._model = model
        self._sends_suffix = sends_suffix

    async def __aenter__(self) -> "BenchClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()

    async def ask(self, fields: Mapping[str, object]) -> str:
        """Cancelling it hangs up."""
        body = {"model": self._model, "temperature": 0, **fields}
        if not self._sends_suffix:
            del body["suffix"]
        try:
            response = await self._client.post(body)
        except httpx.HTTPError as error:
            raise no_answer(self._url, error) from None
        return read_text(self._url, response, sent_suffix=self._sends_suffix)

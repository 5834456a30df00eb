"""Asks any OpenAI-style server for greedy completions."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

import httpx

from copilot_proxy.errors import ProxyError
from copilot_proxy.network.client import completions_url, http_options


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    seconds: float


class Client:
    def __init__(
        self,
        url: str,
        *,
        model: str = "codegen",
        api_key: str | None = None,
        sends_suffix: bool = True,
        fields: Mapping[str, object] | None = None,
    ) -> None:
        """`fields` are added to every request."""
        self._url = completions_url(url)
        self._fields = {"model": model, "temperature": 0, **(fields or {})}
        self._sends_suffix = sends_suffix
        self._http = httpx.Client(**http_options(self._url, api_key))
        # Every cursor is in a new file, and it is the model that is being scored.
        self._http.headers["X-Full-Context"] = "true"
        self._http.headers["X-Count-Use"] = "false"  # nobody is shown these suggestions

    def complete(self, prefix: str, suffix: str, *, max_tokens: int, stops: list[str]) -> Answer:
        body = {"prompt": prefix, "max_tokens": max_tokens, "stop": stops, **self._fields}
        if self._sends_suffix:
            body["suffix"] = suffix
        sent_at = time.perf_counter()
        try:
            response = self._http.post(self._url, json=body)
        except httpx.HTTPError as error:
            raise no_answer(self._url, error) from None
        seconds = time.perf_counter() - sent_at
        return Answer(read_text(self._url, response, sent_suffix=self._sends_suffix), seconds)

    def close(self) -> None:
        self._http.close()


def no_answer(url: httpx.URL, error: httpx.HTTPError) -> ProxyError:
    return ProxyError(f"No answer from {_place(url)}: {error}. Is the server running?")


def read_text(url: httpx.URL, response: httpx.Response, *, sent_suffix: bool) -> str:
    place = _place(url)
    if not response.is_success:
        hint = " Try --no-suffix." if sent_suffix and "suffix" in response.text else ""
        raise ProxyError(f"{place} answered {response.status_code}: {response.text[:300]!r}.{hint}")
    try:
        text = response.json()["choices"][0]["text"]
    except (ValueError, LookupError, TypeError):
        text = None
    if not isinstance(text, str):
        raise ProxyError(f"{place} did not answer with an OpenAI completion.")
    return text


def _place(url: httpx.URL) -> str:
    """Not the whole URL, which may hold a key."""
    return f"{url.host}:{url.port or url.scheme}"

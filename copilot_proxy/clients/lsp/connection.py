"""The proxy as the user sees it: found or started, then working or failing for a reason."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from anyio import to_thread

from copilot_proxy.clients.lsp.proxy import NoSuggestions, Proxy, Question, Suggestion
from copilot_proxy.clients.lsp.status import Status
from copilot_proxy.deploy.service import start_for_editor, url_for_editor
from copilot_proxy.errors import SetupError
from copilot_proxy.network.client import completions_url


class Connection:
    def __init__(self, proxy: Proxy, status: Status, *, is_local: bool) -> None:
        self._proxy = proxy
        self._status = status
        self._is_local = is_local  # no URL was given, so the server is ours to find and to start
        self._starting = asyncio.Lock()
        self._start_failure: NoSuggestions | None = None

    async def open(self) -> None:
        """Only this starts a server, so one that the user stops stays stopped."""
        try:
            await self._proxy.check()
        except NoSuggestions as failure:
            if failure.status is None and self._is_local:
                await self._start()
            else:
                self._status.failed(failure)
        else:
            self._report_ready()

    async def suggest(self, question: Question, manner: Mapping[str, object]) -> list[Suggestion]:
        if self._starting.locked():
            return []
        try:
            suggestions = await self._proxy.suggest(question, manner)
        except NoSuggestions as failure:
            self._report_failure(failure)
            return []
        self._report_ready()
        return suggestions

    async def _start(self) -> None:
        async with self._starting:
            self._status.loading(
                "Starting copilot-proxy on this machine. The first start downloads a model."
            )
            try:
                url = await to_thread.run_sync(start_for_editor, abandon_on_cancel=True)
            except SetupError as error:
                self._start_failure = NoSuggestions(f"the server did not start. {error}")
                self._status.failed(self._start_failure)
            else:
                self._proxy.route = completions_url(url)
                self._report_ready()

    def _report_ready(self) -> None:
        self._start_failure = None
        self._status.ready(f"Suggestions come from {self._proxy.place}.")

    def _report_failure(self, failure: NoSuggestions) -> None:
        if failure.status is None and self._is_local:
            failure = self._start_failure or failure
            with suppress(SetupError):  # it may have been started again on another port
                self._proxy.route = completions_url(url_for_editor())
        if not self._starting.locked():
            self._status.failed(failure)

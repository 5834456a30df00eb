"""The proxy as the user sees it: found or started, then working or failing for a reason."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from anyio import to_thread

from copilot_proxy.clients.lsp.proxy import NoSuggestions, Proxy, Question, Suggestion
from copilot_proxy.clients.lsp.status import Status
from copilot_proxy.errors import SetupError
from copilot_proxy.network.client import completions_url
from copilot_proxy.service.control import start_for_editor, url_for_editor


class Connection:
    def __init__(self, proxy: Proxy, status: Status, *, is_local: bool) -> None:
        self._proxy = proxy
        self._status = status
        self._is_local = is_local  # no URL was given, so the server is ours to find and to start
        self._may_be_starting = False
        self._start_failure: NoSuggestions | None = None
        self._is_checked = asyncio.Event()
        self._needs_key = False

    async def open(self) -> None:
        """Only this starts a server, so one that the user stops stays stopped."""
        self._may_be_starting = self._is_local
        failure = await self._check()
        if failure and failure.status is None and self._is_local:
            failure = self._start_failure = await self._start()
        self._may_be_starting = False
        self._report(failure)

    async def follows_workspace_list(self) -> bool:
        """A server on another machine does not, nor does one with keys."""
        await self._is_checked.wait()
        return self._proxy.is_on_this_machine and not (self._proxy.has_key or self._needs_key)

    async def suggest(self, question: Question, manner: Mapping[str, object]) -> list[Suggestion]:
        try:
            suggestions = await self._proxy.suggest(question, manner)
        except NoSuggestions as failure:
            if not self._may_be_starting:
                self._report(failure)
            return []
        self._report(None)
        return suggestions

    async def _check(self) -> NoSuggestions | None:
        try:
            await self._proxy.check()
        except NoSuggestions as failure:
            self._needs_key = failure.status == 401
            return failure
        finally:
            self._is_checked.set()
        return None

    async def _start(self) -> NoSuggestions | None:
        self._status.loading(
            "Starting copilot-proxy on this machine. The first start downloads a model."
        )
        try:
            url = await to_thread.run_sync(start_for_editor, abandon_on_cancel=True)
        except SetupError as error:
            return NoSuggestions(str(error))
        self._proxy.route = completions_url(url)
        return await self._check()

    def _report(self, failure: NoSuggestions | None) -> None:
        if failure is None:
            self._start_failure = None
            self._status.ready(f"Suggestions come from {self._proxy.place}.")
        elif failure.status is None and self._is_local:
            self._status.failed(self._start_failure or failure)
            with suppress(SetupError):  # it may have been started again on another port
                self._proxy.route = completions_url(url_for_editor())
        else:
            self._status.failed(failure)

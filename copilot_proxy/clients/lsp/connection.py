"""The proxy as the user sees it: found or started, then working or failing for a reason."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from anyio import to_thread

from copilot_proxy.clients.lsp.proxy import NoSuggestions, Offer, Proxy, Question, Suggestion
from copilot_proxy.clients.lsp.status import Status
from copilot_proxy.clients.lsp.watchdog import Watchdog
from copilot_proxy.errors import SetupError
from copilot_proxy.network.client import Body, Endpoint
from copilot_proxy.service.control import start_for_editor
from copilot_proxy.service.running import find_server

OTHER_SERVER = "To use what listens there, such as a Docker stack, give the editor its URL."


class Connection:
    def __init__(
        self, proxy: Proxy, status: Status, named: Endpoint | None, api_key: str | None
    ) -> None:
        """Use the `named` server, or else one that the user runs."""
        self._proxy = proxy
        self._status = status
        self._named = named
        self._api_key = api_key
        self._may_be_starting = False
        self._start_failure: NoSuggestions | None = None
        self._is_checked = asyncio.Event()
        self._needs_key = False
        self._is_lost = False
        self.watchdog = Watchdog(status, self._probe)

    @property
    def is_on_this_machine(self) -> bool:
        return self._proxy.is_on_this_machine

    async def open(self) -> None:
        """Find or start the server. Nothing else starts one, so a stopped server stays stopped."""
        self._may_be_starting = self._named is None
        with self.watchdog.waiting():
            failure = await self._check()
        if failure and failure.status is None and self._named is None:
            failure = self._start_failure = await self._start()
        self._may_be_starting = False
        self._report(failure)

    async def follows_workspace_list(self) -> bool:
        """The user's list counts on their own machine, and only when they call with no key."""
        await self._is_checked.wait()
        is_here = self._named is None or self._proxy.is_on_this_machine
        has_key = self._api_key or (self._named and "/key/" in self._named.route.path)
        return is_here and not (has_key or self._needs_key)

    async def suggest(self, question: Question, manner: Mapping[str, object]) -> list[Suggestion]:
        with self.watchdog.waiting():
            try:
                await self._locate()
                suggestions = await self._proxy.suggest(question, manner)
            except NoSuggestions as failure:
                if not self._may_be_starting:
                    self._report(failure)
                return []
        self._report(None)
        return suggestions

    async def next_edit(self, body: Body) -> Offer | None:
        """Failures are left for ghost text to report: an older server lacks only this route."""
        with suppress(NoSuggestions):
            await self._locate()
            return await self._proxy.next_edit(body)
        return None

    async def _probe(self) -> None:
        """Tell only that the server has gone or come back. A suggestion's own failure stands."""
        failure = await self._check()
        if not self._may_be_starting and (self._is_lost or (failure and failure.status is None)):
            self._report(failure)

    async def _locate(self) -> None:
        """The user's server may have stopped, or have been started again on another port."""
        if not (self._proxy.endpoint and self._proxy.endpoint.is_trusted()):
            await self._proxy.point_at(self._named or self._own_endpoint())

    def _own_endpoint(self) -> Endpoint | None:
        with suppress(SetupError):
            server = find_server()
            return server.endpoint(self._api_key) if server and server.url else None
        return None

    async def _check(self) -> NoSuggestions | None:
        try:
            await self._locate()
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
            await to_thread.run_sync(start_for_editor, abandon_on_cancel=True)
        except (SetupError, OSError) as error:
            return NoSuggestions(
                f"{error} {OTHER_SERVER}" if "in use" in str(error) else str(error)
            )
        return await self._check()

    def _report(self, failure: NoSuggestions | None) -> None:
        self._is_lost = failure is not None and failure.status is None
        if failure:
            self._status.failed((failure.status is None and self._start_failure) or failure)
        elif endpoint := self._proxy.endpoint:
            self._start_failure = None
            self._status.ready(f"Suggestions come from {endpoint.place}.")

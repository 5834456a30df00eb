"""One editor's session, from `initialize` to `shutdown`."""

import asyncio
from collections.abc import Coroutine
from typing import Any
from urllib.parse import unquote

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.workspace import TextDocument

from copilot_proxy.clients.lsp.connection import Connection
from copilot_proxy.clients.lsp.consent import Consent
from copilot_proxy.clients.lsp.items import InsertionPoint, ghost_text, menu_entry
from copilot_proxy.clients.lsp.next_edit import Client, Json, NextEdits
from copilot_proxy.clients.lsp.on_screen import OnScreen
from copilot_proxy.clients.lsp.open_files import OpenFiles
from copilot_proxy.clients.lsp.params import FocusParams, Options, read
from copilot_proxy.clients.lsp.positions import Sides, line_end_of
from copilot_proxy.clients.lsp.proxy import Event, Proxy, Suggestion
from copilot_proxy.clients.lsp.status import Status
from copilot_proxy.clients.lsp.suggester import Suggester, why_not_sent
from copilot_proxy.clients.lsp.tally import Tally
from copilot_proxy.clients.lsp.verdicts import Verdicts
from copilot_proxy.network.client import Endpoint

LAST_REPORTS_SECONDS = 0.5  # that an editor which is quitting waits for them


class EditorSession:
    def __init__(
        self,
        server: LanguageServer,
        params: types.InitializeParams,
        proxy: Proxy,
        named: Endpoint | None,
        api_key: str | None,
    ) -> None:
        options = read(Options, params.initialization_options, "initializationOptions")
        status = Status(server, has_status_bar=options.has_status_bar)
        verdicts = Verdicts()
        self._server = server
        self._proxy = proxy
        self._status = status
        self._on_screen: OnScreen | None = None
        self._focused = ""
        self._last_report: asyncio.Task[None] | None = None
        self.tally = Tally(self.report)
        self._files = OpenFiles(server, options.disabled_languages)
        self._connection = Connection(proxy, status, named, api_key)
        self._suggester = Suggester(self._files, self._connection, status, verdicts)
        self._consent = Consent(server, status)
        self._is_trusted = options.is_trusted
        # Neovim splits a suggestion at line feeds, and would show each carriage return as ^M.
        self._keeps_line_ends = not (params.client_info and params.client_info.name == "Neovim")
        client = Client(
            draws_next_edits=options.draws_next_edits,
            keeps_line_ends=self._keeps_line_ends,
        )
        self.next_edits = NextEdits(self._files, self._connection, verdicts, client)
        self._chores: set[asyncio.Task[None]] = set()

    def connect(self) -> None:
        self._meanwhile(self._connection.open())

    def opened(self, uri: str) -> None:
        if document := self._files.find(uri):
            self.next_edits.history.opened(document.uri, document.source)
        if unquote(uri) == unquote(self._focused):  # the focus may be told first
            self._show_whether_off(uri)
        if self._is_trusted and (folder := self._files.folder_of(uri)):
            self._meanwhile(self._offer_to_index(folder))

    def changed(self, params: types.DidChangeTextDocumentParams) -> None:
        self.next_edits.search.cancel()
        if document := self._files.find(params.text_document.uri):
            history = self.next_edits.history
            if undone := history.changed(document.uri, document.source, params.content_changes):
                self.report(Event("keep", undone, characters=0))

    def focused(self, params: object) -> None:
        document = read(FocusParams, params, "params").text_document
        self._show_whether_off(document.uri if document else "")
        if not self._status.is_paused:
            self._connection.watchdog.start()

    def pause(self, minutes: float | None) -> None:
        self._suggester.search.cancel()
        self.next_edits.search.cancel()
        self._on_screen = None
        self._status.pause(minutes)

    async def index(self, uri: str) -> None:
        if not self._is_trusted:
            self._consent.refuse("The editor does not trust this folder.")
        elif await self._connection.follows_workspace_list():
            self._consent.index(self._files.folder_of(uri))
        else:
            self._consent.refuse("On this server, whoever runs it chooses the workspaces.")

    def report(self, event: Event) -> None:
        self._last_report = self._meanwhile(self._proxy.report(event))

    async def next_edit(self, params: object) -> list[Json]:
        edits = [] if self._status.is_paused else await self.next_edits.find(params)
        for edit in edits:
            self.report(Event("view", edit["command"].arguments[0]))
        return edits

    def closed(self, uri: str) -> None:
        self.next_edits.history.closed(uri)
        self._suggester.forget(uri)
        self.tally.closed(uri)

    async def complete_inline(
        self, params: types.InlineCompletionParams
    ) -> types.InlineCompletionList | None:
        """Return None if superseded: Neovim shows the list that arrives last, even an empty one."""
        self.next_edits.search.cancel()
        if not (document := self._files.find(params.text_document.uri)):
            return types.InlineCompletionList([])
        is_by_hand = params.context.trigger_kind == types.InlineCompletionTriggerKind.Invoked
        selected = params.context.selected_completion_info
        sides = self._files.sides(document, params.position)
        if selected:
            prefix = self._files.sides(document, selected.range.start).prefix
            sides = sides._replace(prefix=prefix + selected.text)
        if (found := await self._suggest(document, sides, is_by_hand=is_by_hand)) is None:
            return None
        cursor = self._cursor(document, params.position, sides)
        return types.InlineCompletionList([ghost_text(each, cursor, selected) for each in found])

    async def complete_in_menu(self, params: types.CompletionParams) -> types.CompletionList:
        entries = []
        if document := self._files.find(params.text_document.uri):
            sides = self._files.sides(document, params.position)
            found = await self._suggester.suggest(document, sides, is_by_hand=False)
            if found:
                self.tally.shown(document.uri, found, is_in_menu=True)
            cursor = self._cursor(document, params.position, sides)
            entries = [menu_entry(each, cursor) for each in found or ()]
        return types.CompletionList(is_incomplete=True, items=entries)

    async def close(self) -> None:
        self._connection.watchdog.stop()
        if self._last_report:
            await asyncio.wait([self._last_report], timeout=LAST_REPORTS_SECONDS)
        for chore in self._chores:
            chore.cancel()
        await self._proxy.point_at(None)

    async def _suggest(
        self, document: TextDocument, sides: Sides, *, is_by_hand: bool
    ) -> list[Suggestion] | None:
        """After a word or a line is taken the rest stays: asked anew, the server may say less."""
        screen = self._on_screen
        rests = screen.rests_at(document.uri, sides) if screen and screen.sides != sides else []
        if rests and self.tally.may_have_taken_part and not is_by_hand:
            self._suggester.search.cancel()
            return rests
        found = await self._suggester.suggest(document, sides, is_by_hand=is_by_hand)
        if found:
            self._on_screen = OnScreen(document.uri, sides, found)
            self.tally.shown(document.uri, found)
        return found

    def _show_whether_off(self, uri: str) -> None:
        self._focused, document = uri, self._files.find(uri)
        if language := self._files.disabled_language_of(uri):
            self._status.off(language, f"{language} is turned off.")
        elif document and (reason := why_not_sent(self._files.name(document))):
            self._status.off("this file", reason)
        else:
            self._status.on()

    async def _offer_to_index(self, folder_uri: str) -> None:
        if await self._connection.follows_workspace_list():
            await self._consent.seek(folder_uri)

    def _cursor(
        self, document: TextDocument, position: types.Position, sides: Sides
    ) -> InsertionPoint:
        return InsertionPoint(
            position=position,
            sides=sides,
            encoding=self._files.encoding,
            line_end=line_end_of(document.source) if self._keeps_line_ends else "\n",
        )

    def _meanwhile(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        chore = asyncio.create_task(work)
        self._chores.add(chore)
        chore.add_done_callback(self._chores.discard)
        return chore

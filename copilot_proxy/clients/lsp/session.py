"""One editor's session, from `initialize` to `shutdown`."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from lsprotocol import types
from pydantic import BaseModel, ValidationError
from pydantic.alias_generators import to_camel
from pygls.exceptions import JsonRpcInvalidParams
from pygls.lsp.server import LanguageServer
from pygls.workspace import TextDocument

from copilot_proxy.clients.lsp.connection import Connection
from copilot_proxy.clients.lsp.consent import Consent
from copilot_proxy.clients.lsp.items import InsertionPoint, ghost_text, menu_entry
from copilot_proxy.clients.lsp.next_edit import Client, NextEdits
from copilot_proxy.clients.lsp.open_files import OpenFiles
from copilot_proxy.clients.lsp.positions import Sides, line_end_of
from copilot_proxy.clients.lsp.proxy import Proxy
from copilot_proxy.clients.lsp.status import Status
from copilot_proxy.clients.lsp.suggester import Suggester
from copilot_proxy.clients.lsp.verdicts import Verdicts
from copilot_proxy.network.client import Endpoint


class Options(BaseModel, alias_generator=to_camel):
    """The editor's `initializationOptions`."""

    has_status_bar: bool = False
    is_trusted: bool = True
    draws_next_edits: bool = False
    disabled_languages: frozenset[str] = frozenset()


class EditorSession:
    def __init__(
        self,
        server: LanguageServer,
        params: types.InitializeParams,
        proxy: Proxy,
        named: Endpoint | None,
        api_key: str | None,
    ) -> None:
        options = _read_options(params)
        status = Status(server, has_status_bar=options.has_status_bar)
        verdicts = Verdicts()
        self._server = server
        self._proxy = proxy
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
        if self._is_trusted and (folder := self._files.folder_of(uri)):
            self._meanwhile(self._offer_to_index(folder))

    def changed(self, params: types.DidChangeTextDocumentParams) -> None:
        self.next_edits.cancel()
        if document := self._files.find(params.text_document.uri):
            self.next_edits.history.changed(document.uri, document.source, params.content_changes)

    def closed(self, uri: str) -> None:
        self.next_edits.history.closed(uri)
        self._suggester.forget(uri)

    async def complete_inline(
        self, params: types.InlineCompletionParams
    ) -> types.InlineCompletionList | None:
        """Return None if superseded: Neovim shows the list that arrives last, even an empty one."""
        self.next_edits.cancel()
        if not (document := self._files.find(params.text_document.uri)):
            return types.InlineCompletionList([])
        is_by_hand = params.context.trigger_kind == types.InlineCompletionTriggerKind.Invoked
        selected = params.context.selected_completion_info
        sides = self._files.sides(document, params.position)
        if selected:
            prefix = self._files.sides(document, selected.range.start).prefix
            sides = sides._replace(prefix=prefix + selected.text)
        found = await self._suggester.suggest(document, sides, is_by_hand=is_by_hand)
        if not found:
            return None if found is None else types.InlineCompletionList([])
        self._meanwhile(self._proxy.report("view", found[0].completion_id, found[0].choice_index))
        cursor = self._cursor(document, params.position, sides)
        return types.InlineCompletionList([ghost_text(each, cursor, selected) for each in found])

    async def complete_in_menu(self, params: types.CompletionParams) -> types.CompletionList:
        """Report no view: these editors do not tell of an acceptance, so the server infers it."""
        entries = []
        if document := self._files.find(params.text_document.uri):
            sides = self._files.sides(document, params.position)
            found = await self._suggester.suggest(document, sides, is_by_hand=False)
            cursor = self._cursor(document, params.position, sides)
            entries = [menu_entry(each, cursor) for each in found or ()]
        return types.CompletionList(is_incomplete=True, items=entries)

    async def close(self) -> None:
        for chore in self._chores:
            chore.cancel()
        await self._proxy.point_at(None)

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

    def _meanwhile(self, work: Coroutine[Any, Any, None]) -> None:
        chore = asyncio.create_task(work)
        self._chores.add(chore)
        chore.add_done_callback(self._chores.discard)


def _read_options(params: types.InitializeParams) -> Options:
    try:
        return Options.model_validate(params.initialization_options or {})
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, ["initializationOptions", *fault["loc"]]))
        raise JsonRpcInvalidParams(f"{where}: {fault['msg']}") from None

"""The language server: which message does what."""

from importlib.metadata import version
from typing import Any, cast

from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams
from pygls.lsp.server import LanguageServer

from copilot_proxy.clients.lsp.items import ACCEPTED
from copilot_proxy.clients.lsp.next_edit import ACCEPTED_EDIT, INLINE_EDIT, REFUSED_EDIT
from copilot_proxy.clients.lsp.protocol import Protocol
from copilot_proxy.clients.lsp.proxy import Event, Proxy
from copilot_proxy.clients.lsp.session import EditorSession
from copilot_proxy.network.client import Endpoint

NAME = "copilot-proxy"
MAX_PAUSE_MINUTES = 7 * 24 * 60
EVERY_NOTEBOOK = types.NotebookDocumentSyncOptions([types.NotebookDocumentFilterWithNotebook("*")])
MENU = types.CompletionOptions(trigger_characters=[" ", ".", "(", "["])


def create_server(url: str | None, api_key: str | None, *, uses_menu: bool) -> LanguageServer:
    """Build the language server. With no URL, it finds or starts the user's own proxy."""
    proxy, named = Proxy(), Endpoint.named(url, api_key) if url else None
    server = LanguageServer(
        NAME, version(NAME), notebook_document_sync=EVERY_NOTEBOOK, protocol_cls=Protocol
    )
    session: EditorSession

    @server.feature(types.INITIALIZE)
    def initialize(params: types.InitializeParams) -> None:
        nonlocal session
        session = EditorSession(server, params, proxy, named, api_key)
        cast(Protocol, server.protocol).on_change = session.tally.changed

    @server.feature(types.INITIALIZED)
    def initialized(_: types.InitializedParams) -> None:
        session.connect()

    @server.command(ACCEPTED)
    def accepted(completion_id: str, choice_index: int) -> None:
        session.tally.accepted((completion_id, choice_index))

    @server.command("copilotProxy.acceptedPart")
    def accepted_part() -> None:
        session.tally.accepted(None)

    @server.command("copilotProxy.pause")
    def pause(*arguments: float) -> None:
        match arguments:
            case []:
                session.pause(None)
            case [int(minutes) | float(minutes)] if 0 <= minutes <= MAX_PAUSE_MINUTES:
                session.pause(minutes)
            case _:
                raise JsonRpcInvalidParams(f"A pause lasts from 0 to {MAX_PAUSE_MINUTES} minutes.")

    @server.command("copilotProxy.index")
    async def index(uri: str) -> None:
        await session.index(uri)

    @server.feature("textDocument/didFocus")
    def focus(params: Any) -> None:
        session.focused(params)

    @server.command(ACCEPTED_EDIT)
    def accepted_edit(offer_id: str) -> None:
        session.report(Event("select", offer_id))

    @server.command(REFUSED_EDIT)
    def refused_edit(offer_id: str) -> None:
        session.next_edits.history.refused.append(offer_id)

    @server.feature(INLINE_EDIT)
    async def inline_edit(params: Any) -> dict[str, object]:
        return {"edits": await session.next_edit(params)}

    @server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def change_file(params: types.DidChangeTextDocumentParams) -> None:
        session.changed(params)

    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def open_file(params: types.DidOpenTextDocumentParams) -> None:
        session.opened(params.text_document.uri)

    @server.feature(types.NOTEBOOK_DOCUMENT_DID_OPEN)
    def open_notebook(params: types.DidOpenNotebookDocumentParams) -> None:
        session.opened(params.notebook_document.uri)

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def close_file(params: types.DidCloseTextDocumentParams) -> None:
        session.closed(params.text_document.uri)

    @server.feature(types.NOTEBOOK_DOCUMENT_DID_CLOSE)
    def close_notebook(params: types.DidCloseNotebookDocumentParams) -> None:
        for cell in params.cell_text_documents:
            session.closed(cell.uri)

    @server.feature(types.SHUTDOWN)
    async def shutdown(_: None) -> None:
        await session.close()

    if uses_menu:

        @server.feature(types.TEXT_DOCUMENT_COMPLETION, MENU)
        async def complete_in_menu(params: types.CompletionParams) -> types.CompletionList:
            return await session.complete_in_menu(params)

    @server.feature(types.TEXT_DOCUMENT_INLINE_COMPLETION, types.InlineCompletionOptions())
    async def complete(params: types.InlineCompletionParams) -> types.InlineCompletionList | None:
        return await session.complete_inline(params)

    return server

"""The language server: which message does what."""

from importlib.metadata import version
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from copilot_proxy.clients.lsp.items import ACCEPTED
from copilot_proxy.clients.lsp.next_edit import ACCEPTED_EDIT, INLINE_EDIT, REFUSED_EDIT
from copilot_proxy.clients.lsp.protocol import Protocol
from copilot_proxy.clients.lsp.proxy import Proxy
from copilot_proxy.clients.lsp.session import EditorSession
from copilot_proxy.network.client import Endpoint

NAME = "copilot-proxy"
EVERY_NOTEBOOK = types.NotebookDocumentSyncOptions([types.NotebookDocumentFilterWithNotebook("*")])
MENU = types.CompletionOptions(trigger_characters=[" ", ".", "(", "["])


def create_server(url: str | None, api_key: str | None, *, uses_menu: bool) -> LanguageServer:
    """With no URL, it finds the server on this machine, or starts it."""
    proxy, named = Proxy(), Endpoint.named(url, api_key) if url else None
    server = LanguageServer(
        NAME, version(NAME), notebook_document_sync=EVERY_NOTEBOOK, protocol_cls=Protocol
    )
    session: EditorSession

    @server.feature(types.INITIALIZE)
    def initialize(params: types.InitializeParams) -> None:
        nonlocal session
        session = EditorSession(server, params, proxy, named, api_key)

    @server.feature(types.INITIALIZED)
    def initialized(_: types.InitializedParams) -> None:
        session.connect()

    @server.command(ACCEPTED)
    async def accepted(completion_id: str, choice_index: int) -> None:
        await proxy.report("select", completion_id, choice_index)

    @server.command(ACCEPTED_EDIT)
    def accepted_edit(offer_id: str) -> None:
        """The change itself has told us. Clients still need a command that they can run."""

    @server.command(REFUSED_EDIT)
    def refused_edit(offer_id: str) -> None:
        session.next_edits.history.refused.append(offer_id)

    @server.feature(INLINE_EDIT)
    async def inline_edit(params: Any) -> dict[str, object]:
        return {"edits": await session.next_edits.find(params)}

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

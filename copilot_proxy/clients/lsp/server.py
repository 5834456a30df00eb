"""The language server: open documents in, one suggestion out."""

import asyncio
from collections import defaultdict
from importlib.metadata import version
from pathlib import PurePath

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.workspace import TextDocument

from copilot_proxy.clients.lsp.neighbours import Neighbours
from copilot_proxy.clients.lsp.positions import line_end_of, split_at
from copilot_proxy.clients.lsp.proxy import NoSuggestions, Proxy
from copilot_proxy.secret_files import is_secret_file

NAME = "copilot-proxy"


class Suggester:
    def __init__(self, server: LanguageServer, proxy: Proxy) -> None:
        self._server = server
        self._proxy = proxy
        self._keeps_line_ends = True
        self._neighbours: dict[str, Neighbours] = defaultdict(Neighbours)
        self._latest: asyncio.Task[str] | None = None
        self._told: set[object] = set()

    def initialize(self, params: types.InitializeParams) -> None:
        # Neovim splits a suggestion at line feeds, and would show each carriage return as ^M.
        self._keeps_line_ends = not (params.client_info and params.client_info.name == "Neovim")

    def close(self, params: types.DidCloseTextDocumentParams) -> None:
        self._neighbours.pop(params.text_document.uri, None)

    async def complete(
        self, params: types.InlineCompletionParams
    ) -> types.InlineCompletionList | None:
        """None when superseded: Neovim shows whichever list arrives last, even an empty one."""
        document = self._server.workspace.get_text_document(params.text_document.uri)
        asked_of = document.version
        if self._latest:
            self._latest.cancel()
        is_by_hand = params.context.trigger_kind == types.InlineCompletionTriggerKind.Invoked
        asking = self._suggest(document, params.position, is_by_hand=is_by_hand)
        self._latest = task = asyncio.ensure_future(asking)
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
        if task.cancelled() or document.version != asked_of:
            return None
        if not (text := task.result()):
            return types.InlineCompletionList([])
        if self._keeps_line_ends:
            text = text.replace("\n", line_end_of(document.source))
        here = types.Range(params.position, params.position)
        return types.InlineCompletionList([types.InlineCompletionItem(text, range=here)])

    async def _suggest(
        self, document: TextDocument, position: types.Position, *, is_by_hand: bool
    ) -> str:
        if document.version is None:  # it is not open, and pygls would read it from the disk
            return ""
        path = self._name(document)
        if is_secret_file(document.path):
            self._tell_once(path, f"{path} looks like a file of secrets, so none of it is sent.")
            return ""
        sides = split_at(document.source, position, document.position_codec)
        others = {
            self._name(other): other.source
            for other in self._server.workspace.text_documents.values()
            if other is not document and not is_secret_file(other.path)
        }
        passages = self._neighbours[document.uri].choose(sides, others)
        try:
            text = await self._proxy.suggest(
                sides,
                path=path,
                language=document.language_id or "",
                passages=passages,
                is_by_hand=is_by_hand,
            )
        except NoSuggestions as failure:
            self._tell_once(failure.status, str(failure))
            return ""
        # After a recovery a new outage is news. A limit that comes and goes is not.
        self._told -= {None, 401}
        return text

    def _name(self, document: TextDocument) -> str:
        """Within the project, which keeps the user's home folder out of the prompt."""
        path, root = PurePath(document.path), self._server.workspace.root_path
        return (
            path.relative_to(root).as_posix() if root and path.is_relative_to(root) else path.name
        )

    def _tell_once(self, kind: object, cause: str) -> None:
        if kind not in self._told:
            self._told.add(kind)
            message = types.ShowMessageParams(types.MessageType.Warning, f"No suggestions: {cause}")
            self._server.window_show_message(message)


def create_server(proxy: Proxy) -> LanguageServer:
    # Whole texts, because pygls misplaces an edit below a form feed.
    server = LanguageServer(NAME, version(NAME), types.TextDocumentSyncKind.Full)
    suggester = Suggester(server, proxy)

    @server.feature(types.INITIALIZE)
    def initialize(params: types.InitializeParams) -> None:
        suggester.initialize(params)

    @server.feature(types.SHUTDOWN)
    async def shutdown(_: None) -> None:
        await proxy.close()

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def close(params: types.DidCloseTextDocumentParams) -> None:
        suggester.close(params)

    @server.feature(types.TEXT_DOCUMENT_INLINE_COMPLETION, types.InlineCompletionOptions())
    async def complete(params: types.InlineCompletionParams) -> types.InlineCompletionList | None:
        return await suggester.complete(params)

    return server

"""Makes pygls place edits exactly, and answer a request that it cannot parse.

pygls has no public way to replace its workspace or to send an error from outside a handler. So this
uses its `_workspace` and `_send_response`, and pyproject.toml pins its version.
"""

from collections.abc import Callable, Generator
from typing import Any, NamedTuple
from urllib.parse import unquote

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.protocol import LanguageServerProtocol, lsp_method
from pygls.workspace import Workspace

from copilot_proxy.clients.lsp.narrowing import num_shared
from copilot_proxy.clients.lsp.positions import offset_of, with_line_feeds


def encoding_of(workspace: Workspace) -> str:
    return types.PositionEncodingKind(workspace.position_encoding).value


class Change(NamedTuple):
    """One replacement in a document, without the ends that the old and new text share."""

    uri: str
    start: int
    removed: str
    inserted: str

    @classmethod
    def narrowed(cls, uri: str, start: int, old: str, new: str) -> "Change":
        head, tail = num_shared(old, new)
        return cls(uri, start + head, old[head : len(old) - tail], new[head : len(new) - tail])

    @property
    def num_added(self) -> int:
        """The growth in characters, with a line end as one."""
        return len(with_line_feeds(self.inserted)) - len(with_line_feeds(self.removed))


class _ExactWorkspace(Workspace):
    """Places each edit itself. Asking for whole texts is no way out: cells' edits have ranges."""

    on_change: Callable[[Change], None]

    def update_text_document(
        self,
        text_doc: types.VersionedTextDocumentIdentifier,
        change: types.TextDocumentContentChangeEvent,
    ) -> None:
        # After "Don't Save", VS Code closes the file first, and then reverts it.
        if not (document := self.text_documents.get(unquote(text_doc.uri))):
            return
        old, start, end = document.source, 0, len(document.source)
        if isinstance(change, types.TextDocumentContentChangePartial):
            start = offset_of(old, change.range.start, encoding_of(self))
            end = offset_of(old, change.range.end, encoding_of(self))
        new = types.TextDocumentContentChangeWholeDocument(old[:start] + change.text + old[end:])
        super().update_text_document(text_doc, new)
        self.on_change(Change.narrowed(document.uri, start, old[start:end], change.text))


class Protocol(LanguageServerProtocol):
    on_change: Callable[[Change], None]  # for each change to a file or to a notebook's cell

    @lsp_method(types.INITIALIZE)
    def lsp_initialize(
        self, params: types.InitializeParams
    ) -> Generator[Any, Any, types.InitializeResult]:
        result = yield from super().lsp_initialize(params)
        self._workspace = workspace = _ExactWorkspace(
            self.workspace.root_uri,
            workspace_folders=params.workspace_folders,
            position_encoding=self.workspace.position_encoding,
        )
        workspace.on_change = self.on_change
        return result

    def structure_message(self, data: dict[str, Any]) -> Any:
        """pygls leaves a request that it cannot read, such as one for line -1, unanswered."""
        try:
            return super().structure_message(data)
        except JsonRpcException as error:
            if "id" in data and "method" in data:
                self._send_response(data["id"], error=error.to_response_error())
            raise

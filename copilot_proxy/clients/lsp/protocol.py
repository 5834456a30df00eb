"""Makes pygls place edits exactly, and answer a request that it cannot parse.

pygls has no public way to replace its workspace or to send an error from outside a handler. So this
uses its `_workspace` and `_send_response`, and pyproject.toml pins its version.
"""

from collections.abc import Generator
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.protocol import LanguageServerProtocol, lsp_method
from pygls.workspace import Workspace

from copilot_proxy.clients.lsp.positions import offset_of


def encoding_of(workspace: Workspace) -> str:
    return types.PositionEncodingKind(workspace.position_encoding).value


class _ExactWorkspace(Workspace):
    """Places each edit itself. Asking for whole texts is no way out: cells' edits have ranges."""

    def update_text_document(
        self,
        text_doc: types.VersionedTextDocumentIdentifier,
        change: types.TextDocumentContentChangeEvent,
    ) -> None:
        if isinstance(change, types.TextDocumentContentChangePartial):
            old = self.get_text_document(text_doc.uri).source
            start = offset_of(old, change.range.start, encoding_of(self))
            end = offset_of(old, change.range.end, encoding_of(self))
            new = old[:start] + change.text + old[end:]
            change = types.TextDocumentContentChangeWholeDocument(new)
        super().update_text_document(text_doc, change)


class Protocol(LanguageServerProtocol):
    @lsp_method(types.INITIALIZE)
    def lsp_initialize(
        self, params: types.InitializeParams
    ) -> Generator[Any, Any, types.InitializeResult]:
        result = yield from super().lsp_initialize(params)
        self._workspace = _ExactWorkspace(
            self.workspace.root_uri,
            workspace_folders=params.workspace_folders,
            position_encoding=self.workspace.position_encoding,
        )
        return result

    def structure_message(self, data: dict[str, Any]) -> Any:
        """pygls leaves a request that it cannot read, such as one for line -1, unanswered."""
        try:
            return super().structure_message(data)
        except JsonRpcException as error:
            if "id" in data and "method" in data:
                self._send_response(data["id"], error=error.to_response_error())
            raise

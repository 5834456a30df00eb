"""Answers Copilot's `textDocument/copilotInlineEdit` with the server's next edit."""

import asyncio
import posixpath
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from lsprotocol import types
from pygls.workspace import TextDocument

from copilot_proxy.access.readable import why_private
from copilot_proxy.clients.lsp.connection import Connection
from copilot_proxy.clients.lsp.edit_history import EditHistory, ShownOffer
from copilot_proxy.clients.lsp.latest import LatestTask
from copilot_proxy.clients.lsp.narrowing import narrow_by_tokens
from copilot_proxy.clients.lsp.open_files import OpenFiles, cleaned
from copilot_proxy.clients.lsp.params import InlineEditParams, read
from copilot_proxy.clients.lsp.positions import line_end_of, offset_of, position_of, with_line_feeds
from copilot_proxy.clients.lsp.proxy import Offer
from copilot_proxy.clients.lsp.verdicts import Verdicts

INLINE_EDIT = "textDocument/copilotInlineEdit"
ACCEPTED_EDIT, REFUSED_EDIT = "copilotProxy.acceptedEdit", "copilotProxy.refusedEdit"

MAX_FILE_LENGTH = 500_000  # characters
MAX_REQUEST_LENGTH = 1_500_000
MAX_UNEDITED_FILES = 6

Json = dict[str, Any]


class Client(NamedTuple):
    """What the editor can do."""

    draws_next_edits: bool  # it shows offers in other files, and reports refusals
    keeps_line_ends: bool


class _Target(NamedTuple):
    uri: str
    version: int | None
    text: str


class NextEdits:
    def __init__(
        self, files: OpenFiles, connection: Connection, verdicts: Verdicts, client: Client
    ) -> None:
        self.history = EditHistory(is_told_of_refusals=client.draws_next_edits)
        self._files, self._connection, self._verdicts = files, connection, verdicts
        self._client = client
        self.search = LatestTask()

    async def find(self, params: object) -> list[Json]:
        """Return one edit or none. A change or another request cancels the search."""
        asked = read(InlineEditParams, params, "params")
        uri, version = asked.text_document.uri, asked.text_document.version
        self.search.cancel()
        document = self._files.find(uri)
        if not (document and self.history.snapshots) or version not in (None, document.version):
            return []
        edit = await self.search.run(self._find(uri, document, asked.position.line))
        return [edit] if edit else []

    async def _find(self, uri: str, document: TextDocument, line: int) -> Json | None:
        name = self._files.name(document)
        is_private = why_private(Path(name.absolute_path or name.path))
        if is_private or not self._can_be_sent(document):
            return None
        others = {self._path(other): other for other in await self._helpful_files(document)}
        path = self._path(document)
        body = await asyncio.to_thread(self._body, document, line, others)
        if not (offer := await self._connection.next_edit(body)):
            return None
        if offer.path == path:
            return self._edit(offer, _Target(uri, document.version, document.source))
        target = await asyncio.to_thread(self._other_file, offer.path, others, document)
        return target and self._edit(offer, target)

    def _can_be_sent(self, document: TextDocument) -> bool:
        return len(document.source) <= MAX_FILE_LENGTH and not self._files.is_cell(document)

    async def _helpful_files(self, document: TextDocument) -> list[TextDocument]:
        """Choose the other edited files, and the last few opened in this language."""
        edited = [self._files.find(snapshot.uri) for snapshot in reversed(self.history.snapshots)]
        alike = [other for other in self._files.all() if other.language_id == document.language_id]
        return [
            other
            for other in dict.fromkeys([*edited, *alike[::-1][:MAX_UNEDITED_FILES]])
            if other
            and self._path(other) != self._path(document)
            and self._can_be_sent(other)
            and await self._verdicts.may_be_read(self._files.name(other))
        ]

    def _body(self, document: TextDocument, line: int, others: dict[str, TextDocument]) -> Json:
        """The latest snapshots come first in the budget, each with its file, and then the rest."""
        path, history, files = self._path(document), [], {}
        room = MAX_REQUEST_LENGTH - len(document.source)
        for snapshot in list(self.history.snapshots)[::-1]:
            its_file = self._files.find(snapshot.uri)
            if its_file is document:
                history.append({"path": path, "text": snapshot.text})
            elif its_file and others.get(other := self._path(its_file)) is its_file:
                room -= 0 if other in files else len(its_file.source)
                files[other] = cleaned(other, its_file.source)
                history.append({"path": other, "text": cleaned(other, snapshot.text)})
            if (room := room - len(snapshot.text)) < MAX_FILE_LENGTH:
                break
        for other, its_file in others.items():
            if other not in files and (room := room - len(its_file.source)) > 0:
                files[other] = cleaned(other, its_file.source)
        return {
            "path": path,
            "text": document.source,
            "line": min(line, with_line_feeds(document.source).count("\n")),
            "language": document.language_id or "",
            "history": history[::-1],
            "files": [{"path": other, "text": text} for other, text in files.items()],
            "refused": list(self.history.refused),
            "other_files": self._client.draws_next_edits,
        }

    def _path(self, document: TextDocument) -> str:
        """Return the path to send. It is absolute only for a server on this machine."""
        name = self._files.name(document)
        if self._connection.is_on_this_machine and name.absolute_path:
            return Path(name.absolute_path).as_posix()
        return name.path

    def _other_file(
        self, path: str, others: dict[str, TextDocument], asked_in: TextDocument
    ) -> _Target | None:
        if document := others.get(path):
            return _Target(document.uri, document.version, document.source)
        own, folder_uri = self._files.name(asked_in), self._files.folder_of(asked_in.uri)
        if not (own.root and folder_uri):
            return None
        way = posixpath.relpath(path, posixpath.dirname(self._path(asked_in)) or ".")
        file = (Path(own.absolute_path).parent / way).resolve()
        # A server must not be able to send the editor to a file outside the project.
        if not file.is_relative_to(own.root) or why_private(file):
            return None
        for document in self._files.all():
            if self._files.name(document).absolute_path == str(file):
                return _Target(document.uri, document.version, document.source)
        uri = f"{folder_uri.removesuffix('/')}/{quote(file.relative_to(own.root).as_posix())}"
        try:
            return _Target(uri, None, file.read_bytes().decode("utf-8-sig"))
        except (OSError, UnicodeError):
            return None

    def _edit(self, offer: Offer, target: _Target) -> Json | None:
        """Narrow an offer to a range, unless the file is not as the server saw it."""
        text, encoding = with_line_feeds(target.text), self._files.encoding
        line_start = offset_of(text, types.Position(offer.line, 0), encoding)
        line_start += text.startswith("\ufeff", line_start)
        if not text.startswith(offer.old, line_start):
            return None
        offset, old, new = narrow_by_tokens(offer.old, offer.new)
        start, end = line_start + offset, line_start + offset + len(old)
        line_end = line_end_of(target.text)
        result = (text[:start] + new + text[end:]).replace("\n", line_end)
        self.history.shown = ShownOffer(offer.id, target.uri, result)
        return {
            "text": new.replace("\n", line_end) if self._client.keeps_line_ends else new,
            "range": types.Range(*(position_of(text, at, encoding) for at in (start, end))),
            "textDocument": {"uri": target.uri, "version": target.version},
            "source": offer.source,
            "command": types.Command("Accept", ACCEPTED_EDIT, arguments=[offer.id]),
        }

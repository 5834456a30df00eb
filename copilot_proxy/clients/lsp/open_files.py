"""Gives the editor's open documents names and whole texts, with a notebook's cells as one file."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import lru_cache
from pathlib import PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path
from pygls.workspace import TextDocument

from copilot_proxy.access.secret_files import blank_secrets
from copilot_proxy.clients.lsp.positions import Sides, split_at, with_line_feeds
from copilot_proxy.clients.lsp.protocol import encoding_of
from copilot_proxy.languages.syntax import find_syntax

BETWEEN_CELLS = "\n\n"
ELSEWHERE = "../"  # leads the name of a file that is not in the current file's folder
MAX_OTHER_FILES = 32
MAX_OTHER_LENGTH = 200_000  # a longer file is seldom written by hand


class Name(NamedTuple):
    path: str  # within the folder, which keeps the user's home folder out of the prompt
    repo: str
    absolute_path: str  # with links resolved, as a workspace's folder is
    root: str  # the absolute path of the editor's folder that holds it


class OtherFile(NamedTuple):
    name: Name
    text: str  # with line feeds, and without secret values


class OpenFiles:
    def __init__(self, server: LanguageServer, disabled_languages: Collection[str]) -> None:
        self._server = server
        self._disabled_languages = disabled_languages

    @property
    def encoding(self) -> str:
        return encoding_of(self._server.workspace)

    def find(self, uri: str) -> TextDocument | None:
        document = self._server.workspace.text_documents.get(unquote(uri))
        return document if document and self._is_enabled(document) else None

    def all(self) -> list[TextDocument]:
        """Return the open documents, in the order in which they were opened."""
        return list(filter(self._is_enabled, self._server.workspace.text_documents.values()))

    def is_cell(self, document: TextDocument) -> bool:
        return bool(self._cells_beside(document)) or "#" in document.uri

    def disabled_language_of(self, uri: str) -> str | None:
        document = self._server.workspace.text_documents.get(unquote(uri))
        return document.language_id if document and not self._is_enabled(document) else None

    def folder_of(self, uri: str) -> str | None:
        """Return the URI of the innermost of the editor's folders that holds a file."""
        folders = [folder.uri for folder in self._server.workspace.folders.values()]
        holders = (
            folder
            for folder in folders or [self._server.workspace.root_uri]
            if folder and _path(uri).is_relative_to(_path(folder))
        )
        return max(holders, key=lambda folder: len(_path(folder).parts), default=None)

    def name(self, document: TextDocument) -> Name:
        return _name(document.uri, self.folder_of(document.uri))

    def sides(self, document: TextDocument, position: types.Position) -> Sides:
        """Split the text at the cursor. A notebook's other cells join the side that they are on."""
        prefix, suffix = split_at(document.source, position, self.encoding)
        if document not in (cells := self._cells_beside(document)):
            return Sides(prefix, suffix)
        here = cells.index(document)
        return Sides(
            BETWEEN_CELLS.join([*self._as_code(cells[:here], document), prefix]),
            BETWEEN_CELLS.join([suffix, *self._as_code(cells[here + 1 :], document)]),
        )

    def others(self, document: TextDocument) -> dict[str, OtherFile]:
        """Return the other open files, by the name that the model is shown.

        The cells of a notebook are joined: without notebook sync they have no order.
        """
        own, root = {document, *self._cells_beside(document)}, self.name(document).root
        texts = defaultdict(list)
        for other in self._server.workspace.text_documents.values():
            if other not in own and self._is_enabled(other):
                texts[self.name(other)].append(other.source)
        files = {}
        for name, parts in list(texts.items())[-MAX_OTHER_FILES:]:
            shown = (
                name.path
                if name.root == root
                else str(PurePosixPath(ELSEWHERE, name.repo, name.path))
            )
            if len(text := BETWEEN_CELLS.join(parts)) <= MAX_OTHER_LENGTH:
                files[shown] = OtherFile(name, cleaned(name.path, text))
        return files

    def _is_enabled(self, document: TextDocument) -> bool:
        return document.language_id not in self._disabled_languages

    def _cells_beside(self, document: TextDocument) -> list[TextDocument]:
        notebook = self._server.workspace.get_notebook_document(cell_uri=document.uri)
        cells = (self.find(cell.document) for cell in notebook.cells) if notebook else ()
        return list(filter(None, cells))

    @staticmethod
    def _as_code(cells: list[TextDocument], current: TextDocument) -> Iterator[str]:
        """Turn prose, and any other language than the current cell's, into comments."""
        language = current.language_id or ""
        lead = "" if language == "markdown" else find_syntax(language, "").comment
        for cell in cells:
            text = with_line_feeds(cell.source).strip("\n")
            if text and cell.language_id == current.language_id:
                yield text
            elif text and lead:
                yield "\n".join(f"{lead} {line}".rstrip() for line in text.split("\n"))


@lru_cache(maxsize=2 * MAX_OTHER_FILES)
def cleaned(path: str, text: str) -> str:
    """Return another file's text as it may be sent: with line feeds, and without secret values."""
    return blank_secrets(path, with_line_feeds(text))


@lru_cache(maxsize=1024)
def _name(uri: str, folder: str | None) -> Name:
    if not folder:
        return Name(_path(uri).name, "", _on_disk(uri), "")
    path = _path(uri).relative_to(_path(folder))
    return Name(str(path), _path(folder).name, _on_disk(uri), _on_disk(folder))


@lru_cache(maxsize=1024)
def _path(uri: str) -> PurePosixPath:
    """Return a URI's path, whatever its scheme: a cell's or a remote file's is not its folder's."""
    path = unquote(urlsplit(uri).path)
    is_on_drive = path[2:3] == ":"  # editors spell a Windows drive in either case
    return PurePosixPath(path[:2].lower() + path[2:] if is_on_drive else path)


def _on_disk(uri: str) -> str:
    """Return the real path of a file or of a cell's notebook, or "" for an untitled buffer."""
    path = urlsplit(uri).path
    return os.path.realpath(to_fs_path(f"file://{path}") or "") if path.startswith("/") else ""

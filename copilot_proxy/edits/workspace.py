"""Finds the saved files that hold a name, in the workspace that a request's file belongs to."""

import posixpath
import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial

from rapidfuzz.distance import Prefix

from copilot_proxy.edits.request import EditRequest
from copilot_proxy.project.recognising import Match, recognise
from copilot_proxy.project.search import CursorText, search
from copilot_proxy.project.workspace import Workspace

NUM_HITS = 60
MAX_FILES = 6


class WorkspaceSearch:
    """`workspaces` are those that the caller may see. Only indexed text is read, never the disk."""

    def __init__(self, request: EditRequest, workspaces: Sequence[Workspace]) -> None:
        self._request, self._workspaces = request, workspaces

    def __call__(self, word: str) -> dict[str, str]:
        """Return the nearest few files with a word, by paths with the request's own base."""
        if word and (match := self._match):
            own = self._request.path
            with suppress(sqlite3.DatabaseError), match.workspace.reading() as index:
                hits = index.search([word], NUM_HITS)
                files = {
                    self._path(match, h.file.path): h.file for h in hits if h.file != match.file
                }
                nearest = sorted(files, key=lambda path: -Prefix.similarity(path, own))
                return {path: index.text(files[path]) for path in nearest[:MAX_FILES]}
        return {}

    @cached_property
    def _match(self) -> Match | None:
        request = self._request
        lines = request.texts[request.path].split("\n")
        above, below = "\n".join(lines[: request.line]), "\n".join(lines[request.line :])
        place = CursorText(f"{above}\n", below, request.path)
        match = recognise(self._workspaces, place, partial(search, place=place), {})
        is_placed = match and (
            match.file or request.path.startswith(match.workspace.root.as_posix())
        )
        return match if is_placed else None

    def _path(self, match: Match, indexed: str) -> str:
        if not match.file:
            return (match.workspace.root / indexed).as_posix()
        way = posixpath.relpath(indexed, posixpath.dirname(match.file.path) or ".")
        return posixpath.normpath(posixpath.join(posixpath.dirname(self._request.path), way))

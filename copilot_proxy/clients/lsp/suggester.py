"""Asks the server for suggestions at a position, and sends it only what may be read."""

import asyncio
from collections import defaultdict
from pathlib import Path

from pygls.workspace import TextDocument

from copilot_proxy.access.readable import why_private
from copilot_proxy.clients.lsp.connection import Connection
from copilot_proxy.clients.lsp.latest import LatestTask
from copilot_proxy.clients.lsp.neighbours import Neighbours
from copilot_proxy.clients.lsp.open_files import Name, OpenFiles
from copilot_proxy.clients.lsp.positions import Sides
from copilot_proxy.clients.lsp.proxy import ALTERNATIVES, BEST_GUESS, SURE, Question, Suggestion
from copilot_proxy.clients.lsp.relevance import Passage
from copilot_proxy.clients.lsp.status import Status
from copilot_proxy.clients.lsp.verdicts import Verdicts


def why_not_sent(name: Name) -> str | None:
    reason = why_private(Path(name.absolute_path or name.path))
    return reason and f"none of {name.path} is sent ({reason})."


class Suggester:
    def __init__(
        self, files: OpenFiles, connection: Connection, status: Status, verdicts: Verdicts
    ) -> None:
        self._files = files
        self._connection = connection
        self._status = status
        self._neighbours: dict[str, Neighbours] = defaultdict(Neighbours)
        self._verdicts = verdicts
        self.search = LatestTask()

    def forget(self, uri: str) -> None:
        self._neighbours.pop(uri, None)

    async def suggest(
        self, document: TextDocument, sides: Sides, *, is_by_hand: bool
    ) -> list[Suggestion] | None:
        """Return None when a newer request or an edit has superseded this one."""
        asked_of = document.version
        found = await self.search.run(self._ask(document, sides, is_by_hand))
        return found if document.version == asked_of else None

    async def _ask(
        self, document: TextDocument, sides: Sides, is_by_hand: bool
    ) -> list[Suggestion]:
        if self._status.is_paused:
            return []
        name = self._files.name(document)
        if reason := why_not_sent(name):
            self._status.warn_once(name, reason)
            return []
        passages = await self._passages(document, sides)
        question = Question(sides, name, document.language_id or "", passages)
        manners = [BEST_GUESS, ALTERNATIVES] if is_by_hand else [SURE]
        answers = await asyncio.gather(*(self._connection.suggest(question, m) for m in manners))
        distinct: dict[str, Suggestion] = {}
        for answer in answers:
            for suggestion in answer:
                distinct.setdefault(suggestion.text, suggestion)
        return list(distinct.values())

    async def _passages(self, document: TextDocument, sides: Sides) -> list[Passage]:
        """Choose passages of other open files. Only those are judged, since that runs git."""
        others = self._files.others(document)
        while True:
            texts = {
                path: file.text for path, file in others.items() if self._verdicts.allows(file.name)
            }
            passages = self._neighbours[document.uri].choose(sides, texts)
            if all([await self._verdicts.may_be_read(others[p.path].name) for p in passages]):
                return passages

"""One request for suggestions: from a position in an open file to what could go there."""

import asyncio
from collections import defaultdict

from pygls.workspace import TextDocument

from copilot_proxy.access.secret_files import is_secret_file
from copilot_proxy.clients.lsp.connection import Connection
from copilot_proxy.clients.lsp.neighbours import Neighbours
from copilot_proxy.clients.lsp.open_files import OpenFiles
from copilot_proxy.clients.lsp.positions import Sides
from copilot_proxy.clients.lsp.proxy import ALTERNATIVES, BEST_GUESS, SURE, Question, Suggestion
from copilot_proxy.clients.lsp.status import Status


class Suggester:
    def __init__(self, files: OpenFiles, connection: Connection, status: Status) -> None:
        self._files = files
        self._connection = connection
        self._status = status
        self._neighbours: dict[str, Neighbours] = defaultdict(Neighbours)
        self._latest: asyncio.Task[list[Suggestion]] | None = None

    def forget(self, uri: str) -> None:
        self._neighbours.pop(uri, None)

    async def suggest(
        self, document: TextDocument, sides: Sides, *, is_by_hand: bool
    ) -> list[Suggestion] | None:
        """None when a newer request or an edit has superseded this one."""
        asked_of = document.version
        if self._latest:
            self._latest.cancel()
        self._latest = task = asyncio.create_task(self._ask(document, sides, is_by_hand))
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
        return None if task.cancelled() or document.version != asked_of else task.result()

    async def _ask(
        self, document: TextDocument, sides: Sides, is_by_hand: bool
    ) -> list[Suggestion]:
        name = self._files.name(document)
        if is_secret_file(document.path):
            cause = f"{name.path} looks like a file of secrets, so none of it is sent."
            self._status.warn_once(name, cause)
            return []
        passages = self._neighbours[document.uri].choose(sides, self._files.others(document))
        question = Question(sides, name, document.language_id or "", passages)
        manners = [BEST_GUESS, ALTERNATIVES] if is_by_hand else [SURE]
        answers = await asyncio.gather(*(self._connection.suggest(question, m) for m in manners))
        distinct: dict[str, Suggestion] = {}
        for answer in answers:
            for suggestion in answer:
                distinct.setdefault(suggestion.text, suggestion)
        return list(distinct.values())

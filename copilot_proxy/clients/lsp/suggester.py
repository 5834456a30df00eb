"""Asks the server for suggestions at a position, and sends it only what may be read."""

import asyncio
import time
from collections import defaultdict
from pathlib import Path

from pygls.workspace import TextDocument

from copilot_proxy.access.readable import why_left_out, why_private
from copilot_proxy.clients.lsp.connection import Connection
from copilot_proxy.clients.lsp.neighbours import Neighbours
from copilot_proxy.clients.lsp.open_files import Name, OpenFiles
from copilot_proxy.clients.lsp.positions import Sides
from copilot_proxy.clients.lsp.proxy import ALTERNATIVES, BEST_GUESS, SURE, Question, Suggestion
from copilot_proxy.clients.lsp.relevance import Passage
from copilot_proxy.clients.lsp.status import Status

VERDICT_SECONDS = 30  # for which git's word on a file is kept


class Suggester:
    def __init__(self, files: OpenFiles, connection: Connection, status: Status) -> None:
        self._files = files
        self._connection = connection
        self._status = status
        self._neighbours: dict[str, Neighbours] = defaultdict(Neighbours)
        self._may_be_read: dict[Name, bool] = {}
        self._judged_at = time.monotonic()
        self._latest: asyncio.Task[list[Suggestion]] | None = None

    def forget(self, uri: str) -> None:
        self._neighbours.pop(uri, None)

    async def suggest(
        self, document: TextDocument, sides: Sides, *, is_by_hand: bool
    ) -> list[Suggestion] | None:
        """Return None when a newer request or an edit has superseded this one."""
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
        if reason := why_private(Path(name.absolute_path or name.path)):
            self._status.warn_once(name, f"none of {name.path} is sent ({reason}).")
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
        if time.monotonic() - self._judged_at > VERDICT_SECONDS:
            self._may_be_read, self._judged_at = {}, time.monotonic()
        others, verdicts = self._files.others(document), self._may_be_read
        while True:
            texts = {path: f.text for path, f in others.items() if verdicts.get(f.name, True)}
            passages = self._neighbours[document.uri].choose(sides, texts)
            names = [others[passage.path].name for passage in passages]
            for name in (name for name in names if name.absolute_path):
                file = Path(name.absolute_path)
                if name not in verdicts:
                    root = Path(name.root or file.anchor)
                    verdicts[name] = not await asyncio.to_thread(why_left_out, file, root)
                elif why_private(file):  # a new line in our own ignore file holds at once
                    verdicts[name] = False
            if all(verdicts.get(name, True) for name in names):
                return passages

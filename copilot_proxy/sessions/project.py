"""Keeps an editor's latest look-up in its project, which serves the rest of the line."""

import asyncio
from collections.abc import Sequence

from copilot_proxy.project.context import Context, context_for
from copilot_proxy.project.counting import EditorText
from copilot_proxy.project.search import CursorText
from copilot_proxy.project.workspace import Workspace


class ProjectLookup:
    def __init__(self) -> None:
        self.num_bytes = 0  # of the latest context
        self._latest: Context | None = None
        self._lock = asyncio.Lock()

    async def context_at(
        self, place: CursorText, workspaces: Sequence[Workspace], sent: EditorText | None
    ) -> Context:
        # Each context carries on the unsaved text of the one before, so look-ups take turns.
        async with self._lock:
            self._latest = await context_for(place, workspaces, self._latest, sent)
            self.num_bytes = self._latest.num_bytes
            return self._latest

"""Chooses an editor's next window, given its earlier ones and what the engine has cached."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import nullcontext

from copilot_proxy.prompt.layout import Layout, Parts, Prompt, Snippet
from copilot_proxy.prompt.window import Budget, RecentWindows, choose_window


class WindowChooser:
    def __init__(self) -> None:
        self._recent = RecentWindows()
        self._retrieved: tuple[Snippet, ...] = ()
        self._lock = asyncio.Lock()

    async def choose(
        self,
        content: Parts | tuple[int, ...],
        layout: Layout,
        budget: Budget,
        *,
        retrieved: tuple[Snippet, ...] | None,
        in_thread: bool,
    ) -> Prompt:
        """Return the prompt for this content.

        `retrieved` are the snippets that the project gave, or None if it was not searched. When
        they change, the windows that show the earlier ones are dropped.
        """
        # Overlapping keystrokes take turns, so that each finds the window of the one before it.
        is_typing = budget.first_window is not None
        async with self._lock if is_typing else nullcontext():
            if retrieved is not None and retrieved != self._retrieved:
                self._recent, self._retrieved = self._recent.without(self._retrieved), retrieved
            arguments = content, layout, budget, self._recent, time.monotonic()
            prompt, chosen = (
                await asyncio.to_thread(choose_window, *arguments)
                if in_thread
                else choose_window(*arguments)
            )
            if is_typing:
                # Only the anchors: meanwhile, the engine may have cached further prompts.
                self._recent = self._recent._replace(anchors=chosen.anchors)
        return prompt

    def note_cached(self, prompt_ids: Sequence[int]) -> None:
        self._recent = self._recent.with_cached(prompt_ids)

    def num_uncached(self, prompt_ids: Sequence[int]) -> int:
        return self._recent.num_uncached(prompt_ids)

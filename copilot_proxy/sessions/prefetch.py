"""Has the engine prefill an editor's full window, once it has been answered from a short one."""

import asyncio
from contextlib import aclosing, suppress
from dataclasses import replace

from copilot_proxy.engines.base import Generate, Job
from copilot_proxy.errors import ProxyError

SAME_START = 256  # two prompts that share this many first tokens are the same window
MAX_SECONDS = 60.0  # after so long, the typist has moved on


class Prefetcher:
    def __init__(self, generate: Generate) -> None:
        self._generate = generate
        self._task: asyncio.Task[None] | None = None
        self._start: tuple[int, ...] = ()

    def prefetch(self, like: Job, prompt_ids: tuple[int, ...]) -> None:
        """Queue a background job for this window, in place of one for any other."""
        if self._task and not self._task.done() and prompt_ids[:SAME_START] == self._start:
            return
        self.cancel()
        job = replace(like, prompt_ids=prompt_ids, max_new_tokens=0, logprobs=None, counts=None)
        self._start = prompt_ids[:SAME_START]
        self._task = asyncio.create_task(self._prefill(replace(job, is_background=True)))
        timer = asyncio.get_running_loop().call_later(MAX_SECONDS, self._task.cancel)
        self._task.add_done_callback(lambda _: timer.cancel())

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()

    async def _prefill(self, job: Job) -> None:
        with suppress(ProxyError):  # a failing engine is reported to the next real request
            async with aclosing(self._generate(job)) as events:
                async for _ in events:
                    pass

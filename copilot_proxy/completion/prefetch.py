"""Has the engine prefill an editor's full window, once it has been answered from a short one."""

import asyncio
from contextlib import aclosing, suppress
from dataclasses import replace

from copilot_proxy.engines.base import Generate, Job
from copilot_proxy.errors import ProxyError

SAME_START = 256  # tokens by which two forms of one window are known
MAX_SECONDS = 60.0  # after so long, the typist has moved on


class Prefetch:
    def __init__(self, generate: Generate, like: Job, prompt_ids: tuple[int, ...]) -> None:
        """It begins at once, as a background job: the queue decides when it runs."""
        self._start = prompt_ids[:SAME_START]
        job = replace(like, prompt_ids=prompt_ids, max_new_tokens=0, logprobs=None, counts=None)
        self._task = asyncio.create_task(_prefill(generate, replace(job, is_background=True)))
        timer = asyncio.get_running_loop().call_later(MAX_SECONDS, self.cancel)
        self._task.add_done_callback(lambda _: timer.cancel())

    def is_under_way_for(self, prompt_ids: tuple[int, ...]) -> bool:
        return not self._task.done() and prompt_ids[:SAME_START] == self._start

    def cancel(self) -> None:
        self._task.cancel()


async def _prefill(generate: Generate, job: Job) -> None:
    with suppress(ProxyError):  # a failing engine is reported to the next real request
        async with aclosing(generate(job)) as events:
            async for _ in events:
                pass

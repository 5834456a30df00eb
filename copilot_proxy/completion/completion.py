"""Runs a request's choices side by side, and sends their text as it is written."""

import asyncio
import secrets
import time
from collections.abc import AsyncGenerator, Awaitable, Iterable, Mapping, Sequence
from contextlib import aclosing
from typing import NamedTuple

from copilot_proxy.completion.choice import Choice
from copilot_proxy.completion.document import Document
from copilot_proxy.completion.request import CompletionRequest, Delta, Usage
from copilot_proxy.completion.scores import describe_prompt, describe_tokens, mean_logprob
from copilot_proxy.engines.base import Model
from copilot_proxy.prompt.layout import Prompt

# One prompt's choices, each with the generator that writes it and yields when it has grown.
Writers = Mapping[Choice, AsyncGenerator[None, None]]


class Timings(NamedTuple):
    """The seconds that each phase took. They add up to the time from planning to the last token."""

    queue: float
    prompt: float
    generation: float


def new_completion_id() -> str:
    return f"cmpl-{secrets.token_hex(15)[:29]}"


class Completion:
    def __init__(
        self, model: Model, request: CompletionRequest, prompts: Sequence[Writers]
    ) -> None:
        self.id = new_completion_id()
        self.model = model
        self.request = request
        self.texts: dict[int, str] = {}  # the text sent so far, by choice
        self._prompts = prompts
        self._firsts = [next(iter(writers)) for writers in prompts]
        self._choices = [choice for writers in prompts for choice in writers]
        # Running in waves lets other requests in between the jobs of a large one.
        self._wave = asyncio.Semaphore(model.max_parallel_jobs or len(self._choices))
        self._deltas: asyncio.Queue[Delta | None] = asyncio.Queue()
        self._started_at = self._latest_at = time.perf_counter()
        self._first_at: float | None = None
        self._queue_seconds = 0.0

    @property
    def has_scores(self) -> bool:
        job = self._choices[0].job  # with counts, its scores are not the model's own
        return self.request.logprobs is not None and job.logprobs is not None and not job.counts

    @property
    def document(self) -> Document:
        return self._choices[0].document

    @property
    def is_typed_through(self) -> bool:
        """Whether it was answered from a generation that an earlier request began."""
        return any(choice.earlier_prompt for choice in self._choices)

    @property
    def prompt_seen(self) -> Prompt:
        return self._choices[0].earlier_prompt or self._choices[0].prompt

    @property
    def num_dropped(self) -> tuple[int, int]:
        """The numbers of characters of the prompts, and of the suffix, that did not fit."""
        above, below = zip(*(choice.prompt.num_dropped for choice in self._firsts), strict=True)
        return sum(above), sum(below)

    @property
    def timings(self) -> Timings:
        first_at = self._first_at or self._latest_at
        queue = min(self._queue_seconds, first_at - self._started_at)
        return Timings(queue, first_at - self._started_at - queue, self._latest_at - first_at)

    @property
    def usage(self) -> Usage:
        """The tokens so far. A prompt that only an earlier choice cached is no cache hit."""
        prefills = [[c.prefill for c in writers if c.prefill] for writers in self._prompts]
        return Usage(
            prompt_tokens=sum(len(choice.prompt.ids) for choice in self._firsts),
            cached_tokens=sum(min(p.num_cached for p in each) for each in prefills if each),
            completion_tokens=sum(choice.num_tokens for choice in self._choices),
        )

    async def deltas(self) -> AsyncGenerator[Delta, None]:
        """Yield the parts of every choice, interleaved. Closing the generator cancels the jobs."""
        # The writing never waits for the reader, so a slow one holds up no engine.
        writing = asyncio.create_task(self._answer_all())
        writing.add_done_callback(lambda _: self._deltas.put_nowait(None))
        try:
            while delta := await self._deltas.get():
                self.texts[delta.index] = self.texts.get(delta.index, "") + delta.text
                yield delta
            writing.result()
        finally:
            await _cancel([writing])

    async def _answer_all(self) -> None:
        count = self.request.num_choices
        await _run_all(
            self._answer(writers, range(number * count, (number + 1) * count))
            for number, writers in enumerate(self._prompts)
        )

    async def _answer(self, writers: Writers, indexes: range) -> None:
        candidates = [choice for choice in writers if not choice.job.score_prompt]
        if self.request.echo:
            await self._echo(writers, indexes)
        if len(candidates) == len(indexes):
            pairs = zip(candidates, indexes, strict=True)
            await _run_all(self._write(choice, writers, index) for choice, index in pairs)
            return
        await _run_all(self._write(choice, writers) for choice in candidates)
        candidates.sort(key=mean_logprob, reverse=True)
        for choice, index in zip(candidates, indexes, strict=False):
            self._send(choice, index)

    async def _echo(self, writers: Writers, indexes: range) -> None:
        first, tokens = next(iter(writers)), None
        if first.job.score_prompt:
            await self._write(first, writers)
            tokens = await asyncio.to_thread(describe_prompt, first, self.model.tokenizer)
        for index in indexes:
            text = first.document.prefix
            self._deltas.put_nowait(Delta(index=index, text=text, tokens=tokens or ()))

    async def _write(self, choice: Choice, writers: Writers, index: int | None = None) -> None:
        """Run a choice to its end. With an index, also send its text as it grows."""
        async with self._wave, aclosing(writers[choice]) as growth:
            async for _ in growth:
                self._latest_at = time.perf_counter()
                if self._first_at is None:
                    self._first_at = self._latest_at
                    self._queue_seconds = choice.prefill.queue_seconds if choice.prefill else 0
                if index is not None:
                    self._send(choice, index)

    def _send(self, choice: Choice, index: int) -> None:
        text, tokens = choice.take_unsent()
        if text or choice.finish_reason:
            start, top = len(choice.document.prefix), self.request.logprobs or 0
            scored = (
                describe_tokens(tokens, start, top, self.model.tokenizer) if self.has_scores else ()
            )
            delta = Delta(
                index=index,
                text=text,
                tokens=scored,
                finish_reason=choice.finish_reason,
                num_replaced=choice.num_replaced if choice.finish_reason else 0,
            )
            self._deltas.put_nowait(delta)


async def _run_all(work: Iterable[Awaitable[None]]) -> None:
    """Run all until the first failure, which a task group would wrap in an exception group."""
    first, *others = work
    if not others:
        return await first
    tasks = [asyncio.ensure_future(item) for item in (first, *others)]
    try:
        await asyncio.gather(*tasks)
    finally:
        await _cancel(tasks)


async def _cancel(tasks: Sequence["asyncio.Future[None]"]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)

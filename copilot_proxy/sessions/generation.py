"""Keeps what the model writes from one prompt, for several requests to read."""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncGenerator, Iterator
from contextlib import ExitStack, aclosing, contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

from copilot_proxy.engines.base import Finish, FinishReason, Generate, Job, Model, PromptRead, Token
from copilot_proxy.engines.resuming import resume
from copilot_proxy.errors import EngineFailure, ProxyError
from copilot_proxy.prompt.healing import after_typed, backed_up, unmatched_stops
from copilot_proxy.prompt.layout import Prompt

MAX_LEAD = 24  # bytes by which typing may be ahead of a generation that is still being written
LINGER_SECONDS, LINGER_TOKENS = 2.0, 32  # for which it may outlive its request


class Step(NamedTuple):
    """The tokens that have been written since a reader's last step."""

    tokens: list[Token]
    finish_reason: FinishReason | None = None
    prefill: PromptRead | None = None
    earlier_prompt: Prompt | None = None  # set if an earlier request began the generation
    is_overdue: bool = False  # the reader can wait no longer, and takes what there is


class Generation:
    """Runs the engine only as far as its readers read, and resumes it if a later one wants more."""

    def __init__(self, generate: Generate, model: Model, prompt: Prompt, job: Job) -> None:
        self.prompt = prompt
        self.job = job
        self._generate, self._model = generate, model
        self._tokens: list[Token] = []
        self._prefill: PromptRead | None = None
        self._failure: Exception | None = None
        self._has_ended = False  # the model wrote an end token
        self._finishes: deque[tuple[Job, FinishReason]] = deque(maxlen=8)  # by reader's limits
        self._readers: list[Job] = []
        self._writer: asyncio.Task[None] | None = None
        self._writes_in_background = False
        self._lingering = ExitStack()
        self._wanted, self._written = asyncio.Event(), asyncio.Event()

    @property
    def is_live(self) -> bool:
        return bool(self._readers)

    def typed_since(self, prompt: Prompt, job: Job) -> bytes | None:
        """Return the text typed since this generation's start, or None if it cannot serve the job.

        It can serve only if nothing else in the prompt has changed, so no answer is ever stale.
        """
        then, now = self.prompt.shown, prompt.shown
        is_alike = (self.job.sampling, self.job.logprobs) == (job.sampling, job.logprobs)
        is_alike &= _project_of(self.job) is _project_of(job)
        if self._failure or not (is_alike and then and now and now.continues(then)):
            return None
        typed = self.prompt.typed + now.prefix[len(then.prefix) :].encode()
        forced = self.prompt.typed if self._model.abilities.forced_start else b""
        written = max(self._data, forced, key=len)
        lead = typed[len(written) :]
        is_ahead = typed.startswith(written) and len(lead) <= MAX_LEAD and b"\n" not in lead
        return typed if written.startswith(typed) or (self.is_live and is_ahead) else None

    @contextmanager
    def kept_for(self, job: Job) -> Iterator[None]:
        """Register a reader. When the last one leaves, the engine's job is cancelled."""
        self._readers.append(job)
        try:
            yield
        finally:
            self._readers.remove(job)
            self._stop_unwanted_writer()

    async def read(
        self, job: Job, typed: bytes, due_at: float = math.inf
    ) -> AsyncGenerator[Step, None]:
        """Yield the tokens that follow the typed text, within this job's limits.

        The steps end with no finish reason if the model wrote something other than the typed text.
        One comes at `due_at`, by the monotonic clock, even if it has nothing new.
        """
        limits, num_seen, num_given = self._limits(job, typed), 0, 0
        is_prefill_told = is_overdue = False
        while True:
            finish = self._finish_at(limits)
            is_news = num_seen < len(self._tokens) or (self._prefill and not is_prefill_told)
            time_left = math.inf if is_overdue else due_at - time.monotonic()
            if not (finish or is_news) and time_left > 0:
                await self._write_more(limits, time_left)
                continue
            num_seen, is_prefill_told = len(self._tokens), self._prefill is not None
            is_overdue |= time_left <= 0
            rest = after_typed(self._tokens, typed, self.prompt, self._model)
            if rest is None or (finish and not rest[1]):
                return
            tokens = rest[0][num_given : job.max_new_tokens]
            num_given += len(tokens)
            finish = "length" if tokens and num_given == job.max_new_tokens else finish
            yield Step(tokens, finish, self._prefill, is_overdue=is_overdue)
            if finish:
                return

    def linger(self, job: Job, typed: bytes, num_read: int, min_confidence: float) -> None:
        """Keep writing briefly with no request, as the next key may agree, or be a Tab for more."""

        def is_far_enough(token: Token) -> bool:
            chance = math.exp(token.score.logprob) if token.score else 1.0
            return b"\n" in token.data or chance < min_confidence

        async def write_on() -> None:
            tokens: list[Token] = []
            with suppress(ProxyError):  # the next request starts afresh, and is told
                async for step in self.read(job, typed):
                    tokens += step.tokens
                    ahead = tokens[max(num_read - 1, 0) :]
                    if len(ahead) >= LINGER_TOKENS or any(map(is_far_enough, ahead)):
                        return

        self._lingering = kept = ExitStack()
        kept.enter_context(self.kept_for(job))
        task = asyncio.create_task(write_on())
        task.add_done_callback(lambda _: kept.close())
        kept.callback(task.cancel)
        kept.callback(asyncio.get_running_loop().call_later(LINGER_SECONDS, kept.close).cancel)

    def stop_lingering(self) -> None:
        self._lingering.close()

    @property
    def _data(self) -> bytes:
        return b"".join(token.data for token in self._tokens)

    def _limits(self, job: Job, typed: bytes) -> Job:
        """Return the engine's job that would write all that this reader wants."""
        num_typed_since = len(typed) - len(self.prompt.typed)  # no token is under a byte
        wanted = replace(
            self.job,
            max_new_tokens=job.max_new_tokens + num_typed_since,
            stops=unmatched_stops(job.stops, typed),
        )
        return backed_up(wanted, self.prompt, self._model.abilities)

    def _finish_at(self, limits: Job) -> FinishReason | None:
        if self._has_ended:
            return "stop"
        return next((reason for job, reason in self._finishes if job == limits), None)

    @property
    def _is_background(self) -> bool:
        """Whether no reader is in a hurry, and the engine can drop the job for another one."""
        is_unhurried = all(job.is_background for job in self._readers)
        return is_unhurried and self._model.abilities.background_work

    def _stop_unwanted_writer(self) -> None:
        """Cancel a writer that has no readers, or the wrong priority. A read resumes it."""
        if self._writer and (
            not self._readers or self._writes_in_background != self._is_background
        ):
            self._writer.cancel()
            self._writer = None

    async def _write_more(self, limits: Job, seconds: float) -> None:
        if self._failure:
            raise self._failure
        self._stop_unwanted_writer()
        if self._writer is None or self._writer.done():
            self._writes_in_background = self._is_background
            self._writer = asyncio.create_task(self._write(limits))
            self._writer.add_done_callback(lambda _: self._wake_readers())
        self._wanted.set()
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._written.wait(), None if seconds == math.inf else seconds)

    async def _write(self, limits: Job) -> None:
        tokenizer, context_length = self._model.tokenizer, self._model.context_length
        job = resume(limits, self._tokens, tokenizer, context_length) if self._tokens else limits
        try:
            self._finishes.append((limits, await self._run(job) if job else "length"))
        except Exception as failure:
            self._failure = failure

    async def _run(self, job: Job) -> FinishReason:
        start = len(self._data)
        events = self._generate(replace(job, is_background=self._writes_in_background))
        async with aclosing(events):
            async for event in events:
                if isinstance(event, Finish):
                    # An engine may have stopped at one of this job's stops, which others read past.
                    met_stop = any(stop.encode() in self._data[start:] for stop in job.stops)
                    self._has_ended = event.reason == "stop" and not met_stop
                    return event.reason
                if isinstance(event, Token):
                    self._tokens.append(event)
                elif not self._tokens:
                    self._prefill = event
                # An engine that cannot be cancelled makes its next call only when it is asked.
                self._wanted.clear()
                self._wake_readers()
                await self._wanted.wait()
        raise EngineFailure("The engine's answer ended before it was finished.")

    def _wake_readers(self) -> None:
        self._written.set()
        self._written = asyncio.Event()


def _project_of(job: Job) -> object:
    return job.counts and job.counts.others

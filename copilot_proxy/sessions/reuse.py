"""Answers a request from an earlier generation where it can, and else begins a new one."""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncGenerator, Iterator
from dataclasses import replace
from typing import Protocol
from weakref import WeakSet

from copilot_proxy.engines.base import FinishReason, Generate, Job, Model, PromptRead
from copilot_proxy.prompt.layout import Prompt
from copilot_proxy.sessions.generation import Generation, Step

NUM_GENERATIONS_KEPT = 6
MAX_TEMPERATURE = 0.2  # above it, whoever asks again wants another answer
HURRIED_SECONDS = 0.08  # after a hang-up, the next key waits no longer; few keys come sooner


class Reader(Protocol):
    """What a request wants written, and how far it has read."""

    prompt: Prompt
    job: Job
    min_confidence: float
    finish_reason: FinishReason | None
    has_next_piece: bool

    @property
    def num_read(self) -> int: ...


class RecentGenerations:
    def __init__(self, generate: Generate) -> None:
        self._generate = generate
        self._kept: deque[Generation] = deque(maxlen=NUM_GENERATIONS_KEPT)  # to be typed through
        self._shared: WeakSet[Generation] = WeakSet()  # by identical requests, while they run
        self._latest_job: Job | None = None
        self._was_late = False  # the editor hung up on its last request

    async def steps(
        self, reader: Reader, model: Model, *, may_type_through: bool
    ) -> AsyncGenerator[Step, None]:
        """Yield the tokens after the cursor, from the first generation that agrees with the typing.

        If the reader leaves early, its generation goes on for a moment, for the next keystroke.
        """
        prompt, job = reader.prompt, reader.job
        self._latest_job, is_kept = job, may_type_through and _can_be_typed_through(job)
        try:
            for generation, typed, is_earlier in self._sources(prompt, job, model, is_kept):
                patience = HURRIED_SECONDS if is_earlier and self._was_late else math.inf
                with generation.kept_for(job):
                    self.stop_lingering()
                    try:
                        async for step in generation.read(job, typed, time.monotonic() + patience):
                            if not is_earlier:
                                yield step
                            elif step.tokens or step.finish_reason or step.is_overdue:
                                read = PromptRead(num_cached=len(prompt.ids))
                                yield step._replace(prefill=read, earlier_prompt=generation.prompt)
                            if step.finish_reason:
                                return
                    except (asyncio.CancelledError, GeneratorExit):
                        is_wanted = reader.has_next_piece or not reader.finish_reason
                        if is_kept and is_wanted and job is self._latest_job:
                            generation.linger(job, typed, reader.num_read, reader.min_confidence)
                        raise
        finally:
            if job.is_keystroke:
                self._was_late = not reader.finish_reason

    def stop_lingering(self) -> None:
        for generation in self._kept:
            generation.stop_lingering()

    def _sources(
        self, prompt: Prompt, job: Job, model: Model, is_kept: bool
    ) -> Iterator[tuple[Generation, bytes, bool]]:
        """Yield the generations to try, each with the text to skip and whether it is earlier."""
        for generation in self._kept if is_kept else ():
            if (typed := generation.typed_since(prompt, job)) is not None:
                yield generation, typed, True
                break
        # Healed, and then as typed: not every engine can be made to write the typed text again.
        for attempt in (prompt, replace(prompt, typed=b"")) if prompt.typed else (prompt,):
            alike = (g for g in self._shared if g.job == job and g.prompt.typed == attempt.typed)
            live = next((g for g in alike if g.is_live), None)
            generation = live or Generation(self._generate, model, attempt, job)
            if is_kept:
                self._kept.appendleft(generation)
            elif job.sampling.is_greedy and job.can_resume:
                self._shared.add(generation)
            yield generation, attempt.typed, False


def _can_be_typed_through(job: Job) -> bool:
    is_steady = job.sampling.is_greedy or job.sampling.temperature <= MAX_TEMPERATURE
    return job.keeps_cache and job.max_new_tokens > 0 and is_steady and job.can_resume

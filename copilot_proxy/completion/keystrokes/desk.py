"""One editor's memory, and the way from its jobs to the engine."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field
from weakref import WeakSet

from copilot_proxy.completion.keystrokes import idle
from copilot_proxy.completion.keystrokes.allowance import allow
from copilot_proxy.completion.keystrokes.reading import PromptsRead, ReadingSpeed
from copilot_proxy.completion.keystrokes.run import Run
from copilot_proxy.completion.keystrokes.typed_through import Suggestions
from copilot_proxy.completion.keystrokes.views import Views
from copilot_proxy.completion.request import Caller
from copilot_proxy.engines.base import Event, Generate, Job, Model, PromptRead
from copilot_proxy.engines.resuming import can_resume
from copilot_proxy.optimizations import Optimization
from copilot_proxy.prompt.fitting import Fitted, Parts, fit
from copilot_proxy.prompt.layout import Layout


@dataclass(frozen=True, slots=True, kw_only=True)
class Office:
    """What the desks of all editors have in common."""

    generate: Generate
    model: Model
    layout: Layout
    levers: frozenset[Optimization]
    latency_budget: float
    speed: ReadingSpeed = field(default_factory=ReadingSpeed)
    chores: set[asyncio.Task[None]] = field(default_factory=set)


class Desk:
    def __init__(self, office: Office) -> None:
        self.office = office
        self.suggestions = Suggestions()
        self.reading = idle.Chore(idle.READING_SECONDS, office.chores)
        self.running_ahead = idle.Chore(idle.RUN_AHEAD_SECONDS, office.chores)
        self._read = PromptsRead()
        self._views = Views(office.layout, self._read, is_still="still-window" in office.levers)
        self._shared: WeakSet[Run] = WeakSet()

    def frame(self, caller: Caller, parts: Parts, budget: int) -> tuple[Fitted, Fitted]:
        """The window to answer from now, and the one to read while idle."""
        office = self.office
        if caller.wants_full_context:
            whole = fit(parts, office.layout, budget)
            return whole, whole
        reads_while_idle = office.model.abilities.background_work
        speed = office.model.reading_speed or office.speed.tokens_a_second
        allowance = allow(office.latency_budget, speed, reads_while_idle=reads_while_idle)
        return self._views.choose(parts, budget, allowance, holds_snippets=caller.names_editor)

    def new_run(self) -> Run:
        return Run(self.generate, self.office.model)

    def generate_shared(self, job: Job) -> AsyncGenerator[Event, None]:
        """Identical greedy jobs share one run while it lasts."""
        if not (job.sampling.is_greedy and can_resume(job)):
            return self.generate(job)
        run = next((run for run in self._shared if run.is_read_by(job)), None) or self.new_run()
        self._shared.add(run)
        return run.read(job)

    async def generate(self, job: Job) -> AsyncGenerator[Event, None]:
        started_at: float | None = time.perf_counter()
        async with aclosing(self.office.generate(job)) as events:
            async for event in events:
                if started_at and job.keeps_cache:
                    self._note_read(job, event, time.perf_counter() - started_at)
                started_at = None
                yield event

    def _note_read(self, job: Job, first: Event, seconds: float) -> None:
        if not job.is_background:
            told = first if isinstance(first, PromptRead) else PromptRead(0)
            num_uncached = len(job.prompt_ids) - told.num_cached
            num_read = min(num_uncached, self._read.num_unread(job.prompt_ids))
            self.office.speed.add(num_read, seconds - told.queue_seconds)
        self._read.add(job.prompt_ids)

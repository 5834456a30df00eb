"""The one way from a request to a completion."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import TypeVar

from copilot_proxy.completion.choice import Choice
from copilot_proxy.completion.completion import Completion
from copilot_proxy.completion.confidence import SuggestionPolicy
from copilot_proxy.completion.document import read_document
from copilot_proxy.completion.generation import Step
from copilot_proxy.completion.jobs import make_jobs
from copilot_proxy.completion.request import CompletionRequest
from copilot_proxy.completion.session import Sessions
from copilot_proxy.config.optimizations import (
    ALL_OPTIMIZATIONS,
    DEFAULT_LATENCY_BUDGET_MS,
    Optimization,
)
from copilot_proxy.engines.base import Engine, Model
from copilot_proxy.engines.queue.fair_queue import FairQueue
from copilot_proxy.project.projects import Projects
from copilot_proxy.prompt.families import choose_family
from copilot_proxy.prompt.healing import heal
from copilot_proxy.prompt.layout import Layout
from copilot_proxy.prompt.window import choose_window

logger = logging.getLogger(__name__)

T = TypeVar("T")

LARGEST_PLANNED_IN_PLACE = 8192  # characters; waking a thread would take longer
NO_PROBABILITIES = "This backend gives no probabilities, so min_confidence cuts no suggestion."


class Completer:
    def __init__(
        self,
        engine: Engine,
        *,
        family: str | None = None,
        optimizations: frozenset[Optimization] = ALL_OPTIMIZATIONS,
        latency_budget: float = DEFAULT_LATENCY_BUDGET_MS / 1000,
        restraint: SuggestionPolicy | None = None,
        policy: SuggestionPolicy | None = None,
        projects: Projects | None = None,
        wake: Callable[[], Awaitable[object]] | None = None,
    ) -> None:
        """With no family named, it is detected. The budget is in seconds, and 0 is no limit.

        `wake` is awaited before each completion, for an engine that sleeps when idle.
        """
        self.engine = engine
        self._queue = engine if isinstance(engine, FairQueue) else FairQueue(engine)
        self._family = family
        self._optimizations = optimizations
        self._latency_budget = latency_budget
        self.restraint = restraint or policy or SuggestionPolicy()
        self.projects = projects
        self._wake = wake
        self._sessions: Sessions | None = None

    async def start(self, request: CompletionRequest) -> Completion:
        """A keystroke's whole way. Refusals come first: no job runs until the deltas are read."""
        if self._wake:
            await self._wake()
        model = await self._queue.describe()
        sessions = self._sessions_on(model)
        workspaces = self.projects.visible(request.caller.workspaces) if self.projects else []
        session, layout = sessions.of(request.caller, model, workspaces), sessions.layout
        run = asyncio.to_thread if request.size > LARGEST_PLANNED_IN_PLACE else _in_place
        wanted_confidence = self.restraint.min_confidence_for(request)
        min_confidence = wanted_confidence if model.abilities.logprobs else 0
        choices = []
        for source in request.prompts:
            document = await run(read_document, source, request, layout)
            if document.place and workspaces:
                document = await session.with_project(document, document.place, workspaces)
            budget = session.budget_for(document, request)
            prompt, session.history = await run(
                choose_window, document.content, layout, budget, session.history, time.monotonic()
            )
            if document.is_healed:
                prompt = heal(prompt, model.tokenizer)
            counts = session.counts_to_mix(document, prompt)
            jobs = make_jobs(prompt, document, request, model, layout, min_confidence, counts)
            choices.append(
                [Choice(document, prompt, j, min_confidence, session.ghost) for j in jobs]
            )

        async def write(choice: Choice) -> AsyncGenerator[None, None]:
            if self.restraint.is_quiet(choice.document, request):
                choice.add(Step([], "stop"))
                yield
                return
            is_alone = request.num_candidates == 1
            steps = session.generate(choice, is_alone=is_alone, guesses_at=wanted_confidence)
            try:
                while not choice.finish_reason:
                    choice.add(await anext(steps))  # stops, trimming and the confidence cut
                    yield
            finally:
                await steps.aclose()
                session.remember(choice)
                session.prefetch(choice.prompt, choice.job)

        return Completion(model, request, [{c: write(c) for c in group} for group in choices])

    async def check_health(self) -> None:
        await self.engine.check_health()
        self._sessions_on(await self._queue.describe())

    async def close(self) -> None:
        if self._sessions:
            self._sessions.close()
        if self.projects:
            await asyncio.to_thread(self.projects.close)
        await self.engine.close()

    def _sessions_on(self, model: Model) -> Sessions:
        # A remote engine may come back from a restart with another model.
        if self._sessions is None or self._sessions.layout.tokenizer is not model.tokenizer:
            layout = Layout(model.tokenizer, choose_family(model, self._family))
            self._sessions = Sessions(
                self._queue, layout, self._optimizations, self._latency_budget
            )
            if self.projects:
                self.projects.tokenize_with(model.tokenizer)
            if self.restraint.min_confidence and not model.abilities.logprobs:
                logger.warning(NO_PROBABILITIES)
        return self._sessions


async def _in_place(function: Callable[..., T], /, *arguments: object) -> T:
    return function(*arguments)

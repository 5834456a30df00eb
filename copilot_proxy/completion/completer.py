"""Takes a request through every step of its completion."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable
from functools import partial

from copilot_proxy.completion.choice import Choice
from copilot_proxy.completion.completion import Completion
from copilot_proxy.completion.confidence import SuggestionPolicy
from copilot_proxy.completion.document import Document, read_document
from copilot_proxy.completion.jobs import make_jobs
from copilot_proxy.completion.request import CompletionRequest
from copilot_proxy.config.optimizations import (
    ALL_OPTIMIZATIONS,
    DEFAULT_LATENCY_BUDGET_MS,
    Optimization,
)
from copilot_proxy.engines.base import Engine, Model
from copilot_proxy.engines.queue.fair_queue import FairQueue
from copilot_proxy.project.counting import EditorText
from copilot_proxy.project.projects import Projects
from copilot_proxy.prompt.families import choose_family
from copilot_proxy.prompt.healing import heal
from copilot_proxy.prompt.layout import Layout
from copilot_proxy.prompt.window import Budget
from copilot_proxy.sessions.generation import Step
from copilot_proxy.sessions.session import EditorSession, Sessions

logger = logging.getLogger(__name__)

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
        projects: Projects | None = None,
        wake: Callable[[], Awaitable[object]] | None = None,
    ) -> None:
        """Serve completions from an engine.

        With no `family`, it is detected. `latency_budget` is in seconds, and 0 is no limit. `wake`
        is awaited before each completion, for an engine that sleeps when idle.
        """
        self.engine = engine
        self.restraint = restraint or SuggestionPolicy()
        self.projects = projects
        self.queue = engine if isinstance(engine, FairQueue) else FairQueue(engine)
        self._family = family
        self._optimizations = optimizations
        self._latency_budget = latency_budget
        self._wake = wake
        self._layout: Layout | None = None
        self._sessions = Sessions(self.queue)

    async def start(self, request: CompletionRequest) -> Completion:
        """Plan a request's jobs, or raise InvalidRequest. No job runs until the deltas are read."""
        model, caller = await self.ready_model(), request.caller
        layout = self._layout_for(model)
        workspaces = self.projects.visible(caller.workspaces) if self.projects else []
        session = self._sessions.of(caller.owner, caller.editor_id, model, workspaces)
        is_large = request.size > LARGEST_PLANNED_IN_PLACE
        has_scores = model.abilities.logprobs
        min_confidence = self.restraint.min_confidence_for(request) if has_scores else 0
        # Counts help more than snippets and cost no prefill, so snippets are for other engines.
        uses_counts = model.abilities.mixes_counts and "counts" in self._optimizations
        uses_snippets = "quotes" in self._optimizations and not uses_counts
        line_goes_last = "line-last" in self._optimizations

        prompts = []
        for source in request.prompts:
            read = partial(read_document, source, request, layout, line_goes_last=line_goes_last)
            document = await asyncio.to_thread(read) if is_large else read()
            if document.cursor_text and (workspaces or uses_counts):
                sent = EditorText(model.tokenizer, document.snippets, caller.names_editor)
                place, counted_too = document.cursor_text, sent if uses_counts else None
                context = await session.project.context_at(place, workspaces, counted_too)
                document = document.with_project(context, uses_snippets=uses_snippets)
            budget = self._budget_for(document, request, model)
            prompt = await session.windows.choose(
                document.content, layout, budget, retrieved=document.retrieved, in_thread=is_large
            )
            if document.is_healed:
                prompt = heal(prompt, model.tokenizer)
            counted = document.counted if uses_counts else None
            counts = counted.for_prompt(prompt, model.tokenizer) if counted else None
            jobs = make_jobs(prompt, document, request, model, layout, min_confidence, counts)
            cut = min_confidence, session.ghost, model.tokenizer.pieces
            choices = [Choice(document, prompt, job, *cut) for job in jobs]
            prompts.append({c: self._write(c, request, model, session) for c in choices})
        return Completion(model, request, prompts)

    async def _write(
        self, choice: Choice, request: CompletionRequest, model: Model, session: EditorSession
    ) -> AsyncGenerator[None, None]:
        """Feed a choice the model's tokens until it ends, and yield each time that it has grown."""
        prefix, is_keystroke = choice.document.prefix, choice.job.is_keystroke
        if is_keystroke:
            session.undone.note_request(prefix)
        was_undone = session.undone.is_unwanted_at(prefix)
        if self.restraint.is_quiet(choice.document, request, was_undone=was_undone):
            choice.add(Step([], "stop"))
            yield
            return
        may_type_through = request.num_candidates == 1 and "typed-through" in self._optimizations
        steps = session.generations.steps(choice, model, may_type_through=may_type_through)
        try:
            while not choice.finish_reason:
                choice.add(await anext(steps))  # stops, trimming and the confidence cut
                yield
        finally:
            await steps.aclose()
            if is_keystroke and choice.finish_reason:
                session.undone.note_offer(prefix, choice.text.replace("\r", ""))
            if is_keystroke:
                session.ghost = choice.as_ghost() or session.ghost
            if choice.prompt.fuller_ids and model.abilities.background_work:
                session.prefetcher.prefetch(choice.job, choice.prompt.fuller_ids)

    async def ready_model(self) -> Model:
        """Wake an engine that sleeps, and return what it serves."""
        if self._wake:
            await self._wake()
        return await self.queue.describe()

    async def check_health(self) -> None:
        await self.engine.check_health()
        self._layout_for(await self.queue.describe())

    async def close(self) -> None:
        self._sessions.close()
        if self.projects:
            await asyncio.to_thread(self.projects.close)
        await self.engine.close()

    def _budget_for(self, document: Document, request: CompletionRequest, model: Model) -> Budget:
        budget = Budget.of_context(model.context_length, request.max_tokens)
        if document.cursor is None or request.caller.wants_full_context:
            return budget
        return budget.for_typing(
            self._latency_budget,
            model.prefill_speed or self._sessions.speed.tokens_per_second,
            prefetches=model.abilities.background_work,
        )._replace(
            is_still="still-window" in self._optimizations,
            holds_snippets=request.caller.names_editor,
        )

    def _layout_for(self, model: Model) -> Layout:
        # A remote engine may come back from a restart with another model.
        if self._layout is None or self._layout.tokenizer is not model.tokenizer:
            self._layout = Layout(model.tokenizer, choose_family(model, self._family))
            self._sessions.close()
            self._sessions = Sessions(self.queue)
            if self.projects:
                self.projects.tokenize_with(model.tokenizer)
            if self.restraint.min_confidence and not model.abilities.logprobs:
                logger.warning(NO_PROBABILITIES)
        return self._layout

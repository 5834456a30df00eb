"""What the server remembers of each editor, so that one keystroke's work serves the next."""

import asyncio
import math
import time
from collections import OrderedDict, deque
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from dataclasses import replace
from statistics import median_high
from weakref import WeakSet

from copilot_proxy.completion.choice import Choice, Ghost
from copilot_proxy.completion.document import Document
from copilot_proxy.completion.generation import Generation, Step
from copilot_proxy.completion.guess import guess
from copilot_proxy.completion.prefetch import Prefetch
from copilot_proxy.completion.request import Caller, CompletionRequest
from copilot_proxy.config.optimizations import Optimization
from copilot_proxy.engines.base import Engine, Event, Job, Model, PromptRead
from copilot_proxy.engines.counts import Counts
from copilot_proxy.project.context import Context, context_for
from copilot_proxy.project.search import CursorText
from copilot_proxy.project.workspace import Workspace
from copilot_proxy.prompt.layout import Layout, Prompt, Snippet
from copilot_proxy.prompt.window import Budget, RecentWindows

MAX_SESSIONS = 512
NUM_GENERATIONS_KEPT = 6
MAX_TEMPERATURE = 0.2  # above it, whoever asks again wants another answer
HURRIED_SECONDS = 0.08  # after a hang-up, the next key waits no longer; few keys come sooner
IDLE_SECONDS = 3600  # after which a session may go, with its megabytes of counts
NUM_SPEEDS_KEPT = 16
FEWEST_TOKENS_TIMED = 128  # a shorter prompt's time is mostly the call's


class Sessions:
    """A session for each editor that was lately heard from, all on one model."""

    def __init__(
        self,
        engine: Engine,
        layout: Layout,
        optimizations: frozenset[Optimization],
        latency_budget: float,
    ) -> None:
        self.engine = engine
        self.layout = layout
        self.optimizations = optimizations
        self.latency_budget = latency_budget
        # Prefill speeds as timed from here, for engines that do not state their own.
        self.speeds: deque[float] = deque(maxlen=NUM_SPEEDS_KEPT)
        self._sessions: OrderedDict[tuple[str, str], Session] = OrderedDict()

    def of(self, caller: Caller, model: Model, workspaces: Sequence[Workspace]) -> "Session":
        key = caller.owner, caller.editor_id
        session = self._sessions.get(key) or Session(self, model)
        if not session.workspaces.issubset(workspaces):
            # Its windows and generations may hold text of a workspace that the caller has lost.
            session.close()
            session = Session(self, model)
        self._sessions[key], session.workspaces = session, frozenset(workspaces)
        self._sessions.move_to_end(key)
        if session.model.cache_epoch != model.cache_epoch:
            session.history = RecentWindows()
        session.model = model  # its speed and capacity change
        session.asked_at, oldest = time.monotonic(), next(iter(self._sessions.values()))
        if len(self._sessions) > MAX_SESSIONS or session.asked_at - oldest.asked_at > IDLE_SECONDS:
            self._sessions.popitem(last=False)[1].close()
        return session

    def close(self) -> None:
        for session in self._sessions.values():
            session.close()


class Session:
    def __init__(self, sessions: Sessions, model: Model) -> None:
        self.model = model
        self.asked_at = time.monotonic()
        self.history = RecentWindows()  # of windows, which the next one is chosen from
        self.ghost: Ghost | None = None
        self.workspaces: frozenset[Workspace] = frozenset()
        self._sessions = sessions
        self._remembered: deque[Generation] = deque(maxlen=NUM_GENERATIONS_KEPT)
        self._shared: WeakSet[Generation] = WeakSet()
        self._prefetch: Prefetch | None = None
        self._latest_job: Job | None = None
        self._context: Context | None = None
        self._was_late = False  # the editor hung up on its last request, or was given a guess
        self._has_guessed = False

    def budget_for(self, document: Document, request: CompletionRequest) -> Budget:
        budget = Budget.of_context(self.model.context_length, request.max_tokens)
        if document.cursor is None or request.caller.wants_full_context:
            return budget
        speeds = self._sessions.speeds
        return budget.for_typing(
            self._sessions.latency_budget,
            self.model.prefill_speed or (median_high(speeds) if speeds else None),
            prefetches=self.model.abilities.background_work,
        )._replace(
            is_still="still-window" in self._sessions.optimizations,
            holds_snippets=request.caller.names_editor,
        )

    async def with_project(
        self, document: Document, place: CursorText, workspaces: Sequence[Workspace]
    ) -> Document:
        """Counts do more than quotes and cost no prefill, so these are for the other engines."""
        quoted = self._quoted
        self._context = await context_for(place, workspaces, self._context)
        if self._quoted != quoted:
            self.history = self.history.without(quoted)
        return replace(document.with_snippets(self._quoted), counted=self._context.counted)

    def counts_to_mix(self, document: Document, prompt: Prompt) -> Counts | None:
        return self._counts(document, prompt) if self._mixes_counts else None

    async def generate(
        self, choice: Choice, *, is_alone: bool, guesses_at: float = 0.0
    ) -> AsyncGenerator[Step, None]:
        """The tokens after the cursor, from the first generation that agrees with the typing.

        If they are late, a guess of at least the confidence `guesses_at` takes their place.
        """
        prompt, job = choice.prompt, choice.job
        self._latest_job, is_remembered = job, is_alone and self._can_be_typed_through(job)
        may_guess = "guesses" in self._sessions.optimizations and not job.is_background
        counts = job.counts or self._counts(choice.document, prompt)
        counts = counts if may_guess and guesses_at else None
        self._has_guessed = False
        for generation, typed, is_earlier in self._sources(prompt, job, is_remembered):
            is_hurried = is_earlier and self._was_late
            due_at = time.monotonic() + (self._patience if counts or is_hurried else math.inf)
            with generation.kept_for(job):
                self._stop_lingering()
                try:
                    async for step in generation.read(job, typed, due_at):
                        if counts and step.is_overdue and not (step.tokens or choice.num_read):
                            guessed = guess(choice, counts, self.model.tokenizer, guesses_at)
                            step, self._has_guessed = guessed or step, guessed is not None
                        step = step._replace(is_overdue=step.is_overdue and is_hurried)
                        if not is_earlier:
                            yield step
                        elif step.tokens or step.finish_reason or step.is_overdue:
                            cached = PromptRead(len(prompt.ids))
                            yield step._replace(prefill=cached, earlier_prompt=generation.prompt)
                        if step.finish_reason:
                            return
                except (asyncio.CancelledError, GeneratorExit):
                    is_wanted = (
                        self._has_guessed or choice.has_next_piece or not choice.finish_reason
                    )
                    if is_remembered and is_wanted and job is self._latest_job:
                        generation.linger(job, typed, choice.num_read, choice.min_confidence)
                    raise

    def remember(self, choice: Choice) -> None:
        """Call when its request ends, in whatever way."""
        if choice.job.keeps_cache and not choice.job.is_background:
            self._was_late = self._has_guessed or not choice.finish_reason
            self.ghost = choice.as_ghost() or self.ghost

    def prefetch(self, prompt: Prompt, job: Job) -> None:
        if not (prompt.fuller_ids and self.model.abilities.background_work):
            return
        if self._prefetch:
            if self._prefetch.is_under_way_for(prompt.fuller_ids):
                return
            self._prefetch.cancel()
        self._prefetch = Prefetch(self._run, job, prompt.fuller_ids)

    def close(self) -> None:
        self._stop_lingering()
        if self._prefetch:
            self._prefetch.cancel()

    def _counts(self, document: Document, prompt: Prompt) -> Counts | None:
        counted = document.counted
        return counted.for_prompt(prompt, self.model.tokenizer) if counted else None

    @property
    def _mixes_counts(self) -> bool:
        return self.model.abilities.mixes_counts and "counts" in self._sessions.optimizations

    @property
    def _quoted(self) -> tuple[Snippet, ...]:
        is_wanted = "quotes" in self._sessions.optimizations and not self._mixes_counts
        quotes = self._context and self._context.quotes
        return tuple(quotes.snippets.values()) if quotes and is_wanted else ()

    @property
    def _patience(self) -> float:
        return HURRIED_SECONDS if self._was_late else self._sessions.latency_budget or math.inf

    def _stop_lingering(self) -> None:
        for generation in self._remembered:
            generation.stop_lingering()

    def _can_be_typed_through(self, job: Job) -> bool:
        is_steady = job.sampling.is_greedy or job.sampling.temperature <= MAX_TEMPERATURE
        is_suggestion = job.keeps_cache and job.max_new_tokens > 0
        is_on = "typed-through" in self._sessions.optimizations
        return is_on and is_suggestion and is_steady and job.can_resume

    def _sources(
        self, prompt: Prompt, job: Job, is_remembered: bool
    ) -> Iterator[tuple[Generation, bytes, bool]]:
        """In the order to try them. Each has the typed text to skip, and whether it is older."""
        for generation in self._remembered if is_remembered else ():
            if (typed := generation.typed_since(prompt, job)) is not None:
                yield generation, typed, True
                break
        # Healed, and then as typed: not every engine can be made to write the typed text again.
        for attempt in (prompt, replace(prompt, typed=b"")) if prompt.typed else (prompt,):
            alike = (g for g in self._shared if g.job == job and g.prompt.typed == attempt.typed)
            live = next((g for g in alike if g.is_live), None)
            generation = live or Generation(self._run, self.model, attempt, job)
            if is_remembered:
                self._remembered.appendleft(generation)
            elif job.sampling.is_greedy and job.can_resume:
                self._shared.add(generation)
            yield generation, attempt.typed, False

    async def _run(self, job: Job) -> AsyncGenerator[Event, None]:
        """The only call to the engine."""
        started_at, is_first = time.perf_counter(), True
        async with aclosing(self._sessions.engine.generate(job)) as events:
            async for event in events:
                if is_first and job.keeps_cache:
                    self._note_prefill(job, event, time.perf_counter() - started_at)
                is_first = False
                yield event

    def _note_prefill(self, job: Job, first: Event, seconds: float) -> None:
        told = first if isinstance(first, PromptRead) else PromptRead(0)
        guessed = self.history.num_uncached(job.prompt_ids)
        count = min(guessed, len(job.prompt_ids) - told.num_cached)
        is_timed = self.model.abilities.can_be_timed and not job.is_background
        if is_timed and count >= FEWEST_TOKENS_TIMED and seconds > told.queue_seconds:
            self._sessions.speeds.append(count / (seconds - told.queue_seconds))
        self.history = self.history.with_cached(job.prompt_ids)

"""What the server remembers of each editor, so that one keystroke's work serves the next."""

import asyncio
import math
import time
from collections import OrderedDict, deque
from collections.abc import AsyncGenerator, Coroutine, Iterator
from contextlib import ExitStack, aclosing, contextmanager, suppress
from dataclasses import replace
from statistics import median_high
from typing import NamedTuple
from weakref import WeakSet

from copilot_proxy.completion.choice import Choice
from copilot_proxy.completion.document import Document
from copilot_proxy.completion.generation import Generation, Step
from copilot_proxy.completion.request import Caller, CompletionRequest
from copilot_proxy.engines.base import Engine, Event, Job, Model, PromptRead, Token
from copilot_proxy.errors import ProxyError
from copilot_proxy.optimizations import Optimization
from copilot_proxy.prompt.layout import Layout, Parts, Prompt
from copilot_proxy.prompt.window import Budget, History

MAX_SESSIONS = 512
NUM_GENERATIONS_KEPT = 6
MAX_TEMPERATURE = 0.2  # above it, whoever asks again wants another answer
SAME_START = 256  # tokens by which two forms of one window are known
PREFETCH_SECONDS = 60.0  # after so long, the typist has moved on
LINGER_SECONDS, LINGER_TOKENS = 2.0, 32  # for which a generation may outlive its request
HURRIED_SECONDS = 0.08  # after a hang-up, the next key waits no longer; few keys come sooner
NUM_SPEEDS_KEPT = 16
FEWEST_TOKENS_TIMED = 128  # a shorter prompt's time is mostly the call's


class Offer(NamedTuple):
    """The last suggestion that an editor was sent."""

    shown: Parts
    terms: object  # the options that decide where it ends
    text: str

    def rest_at(self, shown: Parts, terms: object) -> str:
        typed = shown.prefix[len(self.shown.prefix) :]
        agrees = terms == self.terms and shown.continues(self.shown) and self.text.startswith(typed)
        return self.text[len(typed) :] if agrees else ""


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
        self._tasks: set[asyncio.Task[None]] = set()

    def of(self, caller: Caller, model: Model) -> "Session":
        key = caller.owner, caller.editor_id
        session = self._sessions[key] = self._sessions.get(key) or Session(self, model)
        self._sessions.move_to_end(key)
        session.model = model  # its speed and capacity change
        if len(self._sessions) > MAX_SESSIONS:
            self._sessions.popitem(last=False)
        return session

    def in_background(
        self, work: Coroutine[None, None, None], seconds: float
    ) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        timer = asyncio.get_running_loop().call_later(seconds, task.cancel)
        task.add_done_callback(lambda _: timer.cancel())
        task.add_done_callback(self._forget)
        self._tasks.add(task)
        return task

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        # A failing engine is reported to the next real request.
        with suppress(asyncio.CancelledError, ProxyError):
            task.result()


class Session:
    def __init__(self, sessions: Sessions, model: Model) -> None:
        self.model = model
        self.history = History()  # of windows, which the next one is chosen from
        self._sessions = sessions
        self._remembered: deque[Generation] = deque(maxlen=NUM_GENERATIONS_KEPT)
        self._shared: WeakSet[Generation] = WeakSet()
        self._prefetch: asyncio.Task[None] | None = None
        self._prefetched_start: tuple[int, ...] = ()
        self._lingering = ExitStack()
        self._latest_job: Job | None = None
        self._was_late = False  # the editor hung up on its last request
        self._offer: Offer | None = None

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

    @contextmanager
    def answering(self, choice: Choice) -> Iterator[None]:
        shown, job = choice.prompt.shown, choice.job
        terms = choice.min_confidence, job.stops, job.max_new_tokens, job.sampling
        if shown and self._offer and job.keeps_cache:
            choice.promised = self._offer.rest_at(shown, terms)
        self._latest_job = job
        try:
            yield
        finally:
            if job.keeps_cache and not job.is_background:
                self._was_late = not choice.finish_reason
                if shown and choice.finish_reason and choice.min_confidence:
                    self._offer = Offer(shown, terms, choice.text.replace("\r\n", "\n"))
            self._start_prefetch(choice.prompt, job)

    async def generate(
        self, choice: Choice, request: CompletionRequest
    ) -> AsyncGenerator[Step, None]:
        """The tokens after the cursor, from the first generation that agrees with the typing."""
        prompt, job = choice.prompt, choice.job
        is_remembered = request.num_candidates == 1 and self._can_be_typed_through(job)
        for generation, typed, is_earlier in self._sources(prompt, job, is_remembered):
            due_at = (
                time.monotonic() + HURRIED_SECONDS if is_earlier and self._was_late else math.inf
            )
            with generation.kept_for(job):
                self._lingering.close()
                try:
                    async for step in generation.read(job, typed, due_at):
                        if not is_earlier:
                            yield step
                        elif step.tokens or step.finish_reason or step.is_overdue:
                            cached = PromptRead(len(prompt.ids))
                            yield step._replace(prefill=cached, earlier_prompt=generation.prompt)
                        if step.finish_reason:
                            return
                except (asyncio.CancelledError, GeneratorExit):
                    is_wanted = choice.has_next_piece or not choice.finish_reason
                    if is_remembered and is_wanted and job is self._latest_job:
                        self._linger(generation, job, typed, choice)
                    raise

    def _linger(self, generation: Generation, job: Job, typed: bytes, choice: Choice) -> None:
        """Write on without a request: the next key may well agree, or be a Tab that wants more."""
        num_read = max(choice.num_read - 1, 0)

        def is_far_enough(token: Token) -> bool:
            chance = math.exp(token.score.logprob) if token.score else 1.0
            return b"\n" in token.data or chance < choice.min_confidence

        async def write_on() -> None:
            tokens: list[Token] = []
            async for step in generation.read(job, typed):
                tokens += step.tokens
                if len(tokens) > num_read + LINGER_TOKENS or any(
                    map(is_far_enough, tokens[num_read:])
                ):
                    return

        self._lingering = kept = ExitStack()
        kept.enter_context(generation.kept_for(job))
        task = self._sessions.in_background(write_on(), LINGER_SECONDS)
        task.add_done_callback(lambda _: kept.close())
        kept.callback(task.cancel)

    def _start_prefetch(self, prompt: Prompt, job: Job) -> None:
        """Have the engine prefill the full window, if the answer came from a short one."""
        start = prompt.fuller_ids[:SAME_START]
        if not start or not self.model.abilities.background_work:
            return
        if self._prefetch and not self._prefetch.done():
            if start == self._prefetched_start:
                return
            self._prefetch.cancel()
        job = replace(
            job, prompt_ids=prompt.fuller_ids, max_new_tokens=0, logprobs=None, is_background=True
        )
        self._prefetch = self._sessions.in_background(self._prefill(job), PREFETCH_SECONDS)
        self._prefetched_start = start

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
            typed = generation.typed_since(prompt)
            is_alike = (generation.job.sampling, generation.job.logprobs) == (
                job.sampling,
                job.logprobs,
            )
            if typed is not None and is_alike:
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

    async def _prefill(self, job: Job) -> None:
        async with aclosing(self._run(job)) as events:
            async for _ in events:
                pass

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
        count = min(
            len(job.prompt_ids) - told.num_cached, self.history.num_uncached(job.prompt_ids)
        )
        if count >= FEWEST_TOKENS_TIMED and seconds > told.queue_seconds and not job.is_background:
            self._sessions.speeds.append(count / (seconds - told.queue_seconds))
        self.history = self.history.with_cached(job.prompt_ids)

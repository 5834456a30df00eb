"""A request being answered: its jobs run side by side, and their text leaves as it is made."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from statistics import fmean

from copilot_proxy.completion.choice import Choice
from copilot_proxy.completion.keystrokes.answer import Answer
from copilot_proxy.completion.keystrokes.desk import Desk
from copilot_proxy.completion.plan import Plan
from copilot_proxy.completion.request import CompletionRequest, Delta, ScoredToken, Usage
from copilot_proxy.completion.scores import describe_prompt, describe_token
from copilot_proxy.completion.stopwatch import Stopwatch, Timings
from copilot_proxy.completion.tasks import Emit, emitted_by, run_all
from copilot_proxy.engines.base import Finish, Job, Model, PromptRead, Token
from copilot_proxy.errors import EngineFailure


class Completion:
    def __init__(
        self, desk: Desk, model: Model, request: CompletionRequest, plans: Sequence[Plan]
    ) -> None:
        self.model = model
        self.request = request
        self.plans = plans
        self.stopwatch = Stopwatch()
        self.is_typed_through = False  # answered from a run that an earlier request began
        self.prompt_seen = plans[0].prompt  # then that request's
        self._desk = desk
        # Running in waves lets other requests in between those of a large one.
        self._wave = asyncio.Semaphore(model.max_parallel_jobs or sum(len(p.jobs) for p in plans))
        self._num_cached: dict[Plan, int] = {}
        self._choices: list[Choice] = []

    @property
    def has_scores(self) -> bool:
        return self.request.logprobs is not None and self.plans[0].jobs[0].logprobs is not None

    @property
    def timings(self) -> Timings:
        return self.stopwatch.timings

    @property
    def num_dropped(self) -> tuple[int, int]:
        prompts = [plan.prompt for plan in self.plans]
        return sum(p.num_dropped for p in prompts), sum(p.num_dropped_from_suffix for p in prompts)

    @property
    def usage(self) -> Usage:
        """So far."""
        return Usage(
            prompt_tokens=sum(len(plan.prompt.ids) for plan in self.plans),
            cached_tokens=sum(self._num_cached.values()),
            completion_tokens=sum(choice.num_tokens for choice in self._choices),
        )

    def deltas(self) -> AsyncGenerator[Delta, None]:
        """Every choice's parts, interleaved. Closing the generator cancels the jobs."""
        return emitted_by(lambda emit: run_all(self._answer(plan, emit) for plan in self.plans))

    async def _answer(self, plan: Plan, emit: Emit[Delta]) -> None:
        request = self.request
        first_index = self.plans.index(plan) * request.num_choices
        indexes = range(first_index, first_index + request.num_choices)
        if request.echo:
            tokens = await self._score_prompt(plan)
            for index in indexes:
                emit(Delta(index=index, text=plan.prompt.text, tokens=tokens))

        if len(plan.jobs) == len(indexes):
            pairs = zip(plan.jobs, indexes, strict=True)
            await run_all(
                self._generate(plan, job, self._sender(plan, i, emit)) for job, i in pairs
            )
            return
        candidates = await run_all(self._generate(plan, job, lambda _: None) for job in plan.jobs)
        candidates.sort(key=_mean_logprob, reverse=True)
        for index, choice in zip(indexes, candidates, strict=False):
            self._sender(plan, index, emit)(choice)

    async def _score_prompt(self, plan: Plan) -> tuple[ScoredToken, ...]:
        if plan.scoring_job is None:
            return ()
        async with self._wave, aclosing(self._desk.generate(plan.scoring_job)) as events:
            async for event in events:
                if isinstance(event, PromptRead):
                    self._num_cached[plan] = event.num_cached
                    return await asyncio.to_thread(
                        describe_prompt, plan.prompt, event.scores, self.model.tokenizer
                    )
        raise EngineFailure("The engine did not score the prompt.")

    async def _generate(self, plan: Plan, job: Job, send: Callable[[Choice], None]) -> Choice:
        choice, answer = Choice(plan.document), Answer(self._desk, plan, job)
        self._choices.append(choice)
        async with self._wave, aclosing(answer.events()) as events:
            async for event in events:
                self.stopwatch.note(event)
                match event:
                    case PromptRead():
                        # Later choices find the prompt cached by the first, which is no saving.
                        self._num_cached.setdefault(plan, event.num_cached)
                        if answer.is_typed_through:
                            self.is_typed_through, self.prompt_seen = True, answer.prompt_seen
                    case Token():
                        choice.add(event, is_followed=answer.has_more_in_hand)
                    case Finish():
                        choice.finish(event.reason)
                send(choice)
                if choice.finish_reason:
                    answer.use_idle_time(choice.text)
                    return choice
        raise EngineFailure("The engine's answer ended before it was finished.")

    def _sender(self, plan: Plan, index: int, emit: Emit[Delta]) -> Callable[[Choice], None]:
        """A function that emits whatever a choice has gained since its last call."""
        num_characters = num_tokens = 0

        def send(choice: Choice) -> None:
            nonlocal num_characters, num_tokens
            text = choice.text[num_characters:]
            if not text and not choice.finish_reason:
                return
            tokens = tuple(
                describe_token(token, len(plan.prompt.text) + offset, self.model.tokenizer)
                for token, offset in choice.tokens(num_tokens)
                if self.has_scores
            )
            num_characters, num_tokens = len(choice.text), choice.num_tokens
            emit(Delta(index=index, text=text, tokens=tokens, finish_reason=choice.finish_reason))

        return send


def _mean_logprob(choice: Choice) -> float:
    logprobs = [token.score.logprob for token, _ in choice.tokens() if token.score]
    return fmean(logprobs) if logprobs else float("-inf")

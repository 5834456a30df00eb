"""Runs the next edit's jobs on the model. They are background jobs, so ghost text goes first."""

from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from math import exp
from typing import NamedTuple

from copilot_proxy.completion.request import Caller
from copilot_proxy.engines.base import Engine, Finish, Job, Model, PromptRead, Token
from copilot_proxy.errors import EngineFailure


class Written(NamedTuple):
    text: str  # with control tokens spelled out
    probability: float | None  # None from an engine that gives no scores


@dataclass(frozen=True, slots=True)
class BackgroundModel:
    engine: Engine
    model: Model
    caller: Caller

    @property
    def can_judge(self) -> bool:
        """Whether the engine can score an edit without evicting the prompt of the ghost text."""
        return self.model.abilities.score_from and self.model.max_parallel_jobs != 1

    async def score(self, context: Sequence[int], ending: Sequence[int]) -> float:
        """Return the log-probability of an ending. The context stays cached for the next one."""
        ids = (*self.model.tokenizer.start_ids, *context, *ending)
        # A job that writes nothing would rank with prefetches, and wait for them.
        job = replace(self._job(ids, 1), score_prompt=True, score_from=len(ids) - len(ending))
        async with aclosing(self.engine.generate(job)) as events:
            async for event in events:
                if isinstance(event, PromptRead):
                    return sum(score.logprob for score in event.scores)
        raise EngineFailure("The engine did not score the prompt.")

    async def write(
        self, prompt_ids: Sequence[int], max_tokens: int, find_end: Callable[[str], int | None]
    ) -> Written | None:
        """Decode greedily until `find_end` finds an end. Return None for a cut-off reply."""
        tokenizer = self.model.tokenizer
        ids = (*tokenizer.start_ids, *prompt_ids)
        if (room := self.model.context_length - len(ids)) <= 0:
            return None
        job = self._job(ids, min(max_tokens, room))
        data, logprob, text, end = b"", 0.0, "", None
        async with aclosing(self.engine.generate(job)) as events:
            async for event in events:
                if isinstance(event, Token):
                    data += event.data if event.id is None else tokenizer.spell([event.id])
                    logprob += event.score.logprob if event.score else 0
                    end = find_end(text := data.decode(errors="replace"))
                if end is not None or event == Finish("stop"):
                    return Written(text[:end], None if job.logprobs is None else exp(logprob))
        return None

    def _job(self, prompt_ids: tuple[int, ...], max_tokens: int) -> Job:
        return Job(
            prompt_ids=prompt_ids,
            max_new_tokens=max_tokens,
            end_ids=self.model.tokenizer.end_ids,
            logprobs=0 if self.model.abilities.logprobs else None,
            owner=self.caller.owner,
            affinity=self.caller.editor_id,
            is_background=True,
            made_for=self.model.identity,
        )

"""One job's progress, from the first token of its prompt to its end."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from copilot_proxy.engines.base import (
    Event,
    Finish,
    FinishReason,
    Job,
    Model,
    PromptRead,
    Score,
    Token,
    shortfall_penalty,
)
from copilot_proxy.engines.embedded.llama import Span
from copilot_proxy.engines.embedded.sampling import Logits, Sampler, score
from copilot_proxy.engines.embedded.slots import Slot
from copilot_proxy.errors import EngineFailure


class Sequence:
    slot: Slot  # from start() on

    def __init__(self, job: Job, model: Model, emit: Callable[[Event | Exception], None]) -> None:
        self.job = job
        self.prompt = np.array(job.prompt_ids, np.int32)
        self.is_over = False  # the one field that another thread writes, to cancel
        self._model = model
        self._emit = emit
        self._ids = list(job.prompt_ids)
        self._sampler = Sampler(job.sampling)
        self._forced = job.forced_start
        self._num_left = job.max_new_tokens
        self._num_cached = 0
        self._prompt_scores: list[Score] = []
        self._made_at = time.perf_counter()
        self._queue_seconds = 0.0

    @property
    def num_uncached(self) -> int:
        return len(self._ids) - len(self.slot.ids)

    @property
    def is_prefilling(self) -> bool:
        return len(self.slot.ids) < len(self.prompt)

    def start(self, slot: Slot) -> None:
        self.slot = slot
        self._num_cached = len(slot.ids)
        self._queue_seconds = time.perf_counter() - self._made_at
        if slot.prompt_logits is not None:
            with self._failing_alone():
                self._end_prompt(slot.prompt_logits)

    def next_span(self, length: int) -> Span:
        position = len(self.slot.ids)
        is_scored = self.job.score_prompt and self.is_prefilling
        num_logits = length if is_scored else int(length == self.num_uncached)
        return Span(self.slot.index, position, self._ids[position : position + length], num_logits)

    def advance(self, span: Span, logits: list[Logits]) -> None:
        with self._failing_alone():
            was_prefilling = self.is_prefilling
            self.slot.append(span.token_ids)
            if was_prefilling:
                self._prefill(span, logits)
            else:
                self._generate(logits[-1])

    def fail(self, error: Exception) -> None:
        self.is_over = True
        self._emit(error)

    @contextmanager
    def _failing_alone(self) -> Iterator[None]:
        try:
            yield
        except EngineFailure as failure:
            self.fail(failure)

    def _prefill(self, span: Span, logits: list[Logits]) -> None:
        if self.job.score_prompt:
            next_ids = self._ids[span.position + 1 :]
            for row, token_id in zip(logits, next_ids, strict=False):
                self._prompt_scores.append(score(row, token_id, self.job.logprobs or 0))
        if not self.is_prefilling:
            self.slot.prompt_logits = logits[-1].copy()
            self._end_prompt(logits[-1])

    def _end_prompt(self, logits: Logits) -> None:
        self._emit(PromptRead(self._num_cached, tuple(self._prompt_scores), self._queue_seconds))
        if self._num_left:
            self._generate(logits)
        else:
            self._finish("length")

    def _generate(self, logits: Logits) -> None:
        token_id = self._sampler.pick(logits, self._allowed())
        if token_id in self.job.end_ids and not self._forced:
            self._finish("stop")
            return
        data = self._model.tokenizer.pieces[token_id]
        top = self.job.logprobs
        self._emit(Token(data, token_id, None if top is None else score(logits, token_id, top)))
        self._ids.append(token_id)
        if not self._forced or len(data) > len(self._forced):
            self._num_left -= 1
            self._sampler.penalise(token_id)
        self._forced = self._forced[len(data) :]
        if not self._num_left or len(self._ids) >= self._model.context_length:
            self._finish("length")

    def _allowed(self) -> dict[int, float] | None:
        if not self._forced:
            return None
        tokenizer = self._model.tokenizer
        if ids := tokenizer.ids_agreeing_with(self._forced):
            return {id_: shortfall_penalty(tokenizer.pieces[id_], self._forced) for id_ in ids}
        raise EngineFailure("The model has no token for the text before the cursor.")

    def _finish(self, reason: FinishReason) -> None:
        self.is_over = True
        self._emit(Finish(reason))

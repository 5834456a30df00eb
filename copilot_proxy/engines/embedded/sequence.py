"""One job's progress, from the first token of its prompt to its end."""

import time
from collections.abc import Callable, Collection, Iterator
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
)
from copilot_proxy.engines.counts import Corpus
from copilot_proxy.engines.embedded.drafting import DraftSizer, Guess, find_guess, if_it_spells
from copilot_proxy.engines.embedded.llama import Span
from copilot_proxy.engines.embedded.sampling import (
    Logits,
    Sampler,
    SpellingSearch,
    log_softmax,
    score,
)
from copilot_proxy.engines.embedded.slots import FEW_TOKENS, Slot
from copilot_proxy.engines.tokenizers.base import shared_length
from copilot_proxy.errors import EngineFailure

Emit = Callable[[Event | Exception], None]


class Sequence:
    slot: Slot  # from start() on

    def __init__(self, job: Job, model: Model, emit: Emit, sizer: DraftSizer | None = None) -> None:
        """Without a `sizer` it makes no drafts."""
        self.job = job
        self.prompt = np.array(job.prompt_ids, np.int32)
        self.is_finished = False  # the one field that another thread writes, to cancel
        self.is_prefilling = True
        self._model = model
        self._emit = emit
        self._sizer, self._guess = sizer, Guess()
        self._ids = self.prompt  # the tokens after which logits are wanted next
        self._sampler = Sampler(job.sampling)
        room = model.context_length - len(self.prompt)
        self._search = (
            SpellingSearch(job.forced_start, model.tokenizer, room) if job.forced_start else None
        )
        self._num_left = job.max_new_tokens
        self._num_cached = 0
        self._prompt_scores: list[Score] = []
        self._made_at = time.perf_counter()
        self._queue_seconds = 0.0

    @property
    def num_uncached(self) -> int:
        return len(self._ids) - len(self.slot.ids)

    def start(self, slot: Slot) -> None:
        self.slot = slot
        self._num_cached = min(len(slot.ids), len(self.prompt))
        self._queue_seconds = time.perf_counter() - self._made_at
        with self._isolating_failures():
            self._consume_logits()

    def next_span(self, length: int, draft: Collection[int] = ()) -> Span:
        position = len(self.slot.ids)
        num_logits = int(length == self.num_uncached) + len(draft)
        if self.job.score_prompt and self.is_prefilling:
            num_logits = min(length, max(0, position + length - self.job.num_cacheable))
        token_ids = [*self._ids[position : position + length].tolist(), *draft]
        return Span(self.slot.index, position, token_ids, num_logits)

    def draft(self, num_sequences: int) -> list[int]:
        """Guesses the tokens that follow the uncached ones, in a batch of so many sequences."""
        is_trying_a_spelling = self._search and not self.is_prefilling
        if not self._sizer or self.job.score_prompt or is_trying_a_spelling:
            return []
        tokenizer, counts = self._model.tokenizer, self.job.counts
        text = Corpus.of(self._ids, tokenizer, 1)
        self._guess = find_guess(text, counts.corpora if counts else ())
        room = min(FEW_TOKENS - self.num_uncached, self._model.context_length - len(self._ids))
        if self._search:
            self._guess = if_it_spells(self._guess, self._search.text, tokenizer)
        else:
            room = min(room, max(0, self._num_left - 1))
        return self._sizer.draft(self._guess, room, num_sequences)

    def advance(self, span: Span, logits: list[Logits]) -> None:
        num_drafted = span.position + len(span.token_ids) - len(self._ids)
        token_ids = np.array(span.token_ids, np.int32)
        self.slot.append(token_ids, logits[-1 - num_drafted :] if num_drafted >= 0 else ())
        with self._isolating_failures():
            if self.job.score_prompt and self.is_prefilling:
                scored_ids = self._ids[len(self.slot.ids) - len(logits) + 1 :]
                for row, token_id in zip(logits, scored_ids, strict=False):
                    self._prompt_scores.append(
                        score(log_softmax(row), token_id, self.job.logprobs or 0)
                    )
            self._consume_logits()
        if self.is_finished and num_drafted > 0:
            self.slot.truncate(shared_length(self.slot.ids, self._ids))
        self.slot.drop_old_logits()

    def fail(self, error: Exception) -> None:
        self.is_finished = True
        self._emit(error)

    @contextmanager
    def _isolating_failures(self) -> Iterator[None]:
        try:
            yield
        except EngineFailure as failure:
            self.fail(failure)

    def _consume_logits(self) -> None:
        """Advances while the slot has the next logits, then cuts it to a prefix of `_ids`."""
        while not self.is_finished:
            if (num_kept := self.slot.num_reusable(self._ids)) < len(self._ids):
                self.slot.truncate(num_kept)
                return
            logits = self.slot.logits[num_kept]
            if self.is_prefilling:
                self._end_prefill()
            elif self._search:
                self._spell(self._search, self._with_counts(logits))
            else:
                self._generate(self._with_counts(logits))

    def _with_counts(self, logits: Logits) -> Logits:
        if self.job.counts is None:
            return logits
        return self.job.counts.mix(log_softmax(logits), self._ids, self._model.tokenizer)

    def _end_prefill(self) -> None:
        self.is_prefilling = False
        self._emit(PromptRead(self._num_cached, tuple(self._prompt_scores), self._queue_seconds))
        if not self._num_left:
            self._finish("length")

    def _spell(self, search: SpellingSearch, logits: Logits) -> None:
        if (path := search.extend(log_softmax(self._sampler.adjust(logits)))) is not None:
            self._ids = np.array([*self.job.prompt_ids, *path], np.int32)
            return
        self._search, self._ids = None, self.prompt
        path, last_id, last_score = search.choose(self._sampler, self.job.logprobs or 0)
        for token_id in path:
            self._add(token_id, Score(0.0), is_counted=False)
        is_past_the_text = len(self._model.tokenizer.decode([*path, last_id])) > len(search.text)
        self._add(last_id, last_score, is_counted=is_past_the_text)

    def _generate(self, logits: Logits) -> None:
        token_id, top = self._sampler.pick(logits), self.job.logprobs
        if token_id in self.job.end_ids:
            self._finish("stop")
        else:
            self._add(token_id, None if top is None else score(log_softmax(logits), token_id, top))

    def _add(self, token_id: int, token_score: Score | None, *, is_counted: bool = True) -> None:
        if self._sizer:
            self._guess = self._sizer.check(self._guess, token_id)
        data = self._model.tokenizer.pieces[token_id]
        self._emit(Token(data, token_id, None if self.job.logprobs is None else token_score))
        self._ids = np.append(self._ids, np.int32(token_id))
        if is_counted:
            self._num_left -= 1
            self._sampler.penalise(token_id)
        if not self._num_left or len(self._ids) >= self._model.context_length:
            self._finish("length")

    def _finish(self, reason: FinishReason) -> None:
        self.is_finished = True
        self._emit(Finish(reason))

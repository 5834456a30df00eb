"""The engine's loop: admit sequences, run one batch, record its tokens."""

import threading
import time

from copilot_proxy.engines.embedded.llama import Aborted, LlamaContext, Span
from copilot_proxy.engines.embedded.sequence import Sequence
from copilot_proxy.engines.embedded.slots import FEW_TOKENS, Slots, SwapSpace
from copilot_proxy.engines.embedded.speed import PassTimes
from copilot_proxy.engines.embedded.threads import ThreadTuner
from copilot_proxy.engines.queue.shares import Shares
from copilot_proxy.engines.tokenizers.base import shared_length

# A chunk of prompt takes about as long as this many steps of generation, so a long prompt and the
# streams beside it each get about half the time.
STEPS_BETWEEN_CHUNKS = 8
# A keystroke aborts a background pass and loses its work, so several must fit between two keys.
BACKGROUND_CHUNK_SECONDS = 0.04


def batch_size(chunk_size: int, num_slots: int) -> int:
    """The most tokens that one step decodes."""
    return 2 * chunk_size + num_slots * FEW_TOKENS


class Scheduler:
    def __init__(
        self,
        context: LlamaContext,
        tuner: ThreadTuner,
        times: PassTimes,
        *,
        num_slots: int,
        chunk_size: int,
        swap: SwapSpace,
    ) -> None:
        self._context, self._tuner, self._times = context, tuner, times
        self._slots = Slots(context, num_slots, swap)
        self._shares = Shares()
        self._chunk_size = chunk_size
        self._waiting: list[Sequence] = []
        self._running: list[Sequence] = []
        self._steps_until_chunk = 0
        self._batch: dict[Sequence, Span] = {}
        self._abort_lock = threading.Lock()

    @property
    def is_idle(self) -> bool:
        return not self._waiting and not self._running

    @property
    def _live(self) -> list[Sequence]:
        return [sequence for sequence in self._running if not sequence.is_finished]

    @property
    def _background_chunk_size(self) -> int:
        speed = self._times.prefill.tokens_per_second or 0
        return min(self._chunk_size, max(FEW_TOKENS, int(speed * BACKGROUND_CHUNK_SECONDS)))

    def add(self, sequence: Sequence) -> None:
        self._waiting.append(sequence)

    def step(self) -> None:
        self._retire()
        self._admit()
        if batch := self._next_batch():
            self._run(batch)

    def cancel(self, sequence: Sequence) -> None:
        """Ends the sequence, and aborts a pass that nobody needs any more. Thread-safe."""
        sequence.is_finished = True
        with self._abort_lock:
            if _is_dispensable(self._batch):
                self._context.abort(True)

    def make_way_for(self, sequence: Sequence) -> None:
        """Aborts the current pass if the new sequence outranks all that is in it. Thread-safe."""
        with self._abort_lock:
            chosen = self._shares.choose([*self._live, sequence])
            is_first = sequence in chosen and self._batch.keys().isdisjoint(chosen)
            if is_first and self._slots.has_idle:
                self._context.abort(True)

    def fail_all(self, error: Exception) -> None:
        for sequence in self._running + self._waiting:
            sequence.fail(error)
        self._running, self._waiting = [], []
        self._slots.reset()

    def _run(self, batch: dict[Sequence, Span]) -> None:
        with self._abort_lock:
            self._batch = batch
            self._context.abort(_is_dispensable(batch))
        for sequence, span in batch.items():
            self._shares.charge(sequence.job, len(span.token_ids))
        started_at, spans = time.perf_counter(), list(batch.values())
        self._context.set_threads(self._tuner.choose_threads(started_at))
        try:
            logits = self._context.decode(spans)
        except Aborted:
            for sequence, span in batch.items():
                sequence.slot.truncate(span.position)
        else:
            num_tokens = sum(len(span.token_ids) for span in spans)
            self._times.note(num_tokens, time.perf_counter() - started_at)
            for (sequence, span), rows in zip(batch.items(), logits, strict=True):
                sequence.advance(span, rows)

    def _retire(self) -> None:
        for sequence in self._running:
            # Read once: a cancellation may arrive at any moment.
            if sequence.is_finished:
                self._slots.release(sequence.slot)
        self._running = [sequence for sequence in self._running if sequence.slot.is_busy]
        self._waiting = [sequence for sequence in self._waiting if not sequence.is_finished]

    def _admit(self) -> None:
        for sequence in list(self._waiting):
            if not self._slots.has_idle:
                return
            if self._is_being_prefilled(sequence):
                continue
            sequence.start(self._slots.acquire(sequence.job, sequence.prompt))
            self._waiting.remove(sequence)
            self._running.append(sequence)

    def _is_being_prefilled(self, sequence: Sequence) -> bool:
        """Whether another sequence is prefilling this prompt, which can then be copied from it."""
        for other in self._running:
            if other.is_prefilling and other.job.owner == sequence.job.owner:
                shared = shared_length(other.prompt, sequence.prompt[: sequence.job.num_cacheable])
                is_same_prompt = shared == len(sequence.prompt) == len(other.prompt)
                if is_same_prompt or shared > len(other.slot.ids) + FEW_TOKENS:
                    return True
        return False

    def _next_batch(self) -> dict[Sequence, Span]:
        """Batches every sequence that has few tokens to decode, and at times a chunk of prompt."""
        live = self._shares.choose(self._live)
        stepping = [sequence for sequence in live if sequence.num_uncached <= FEW_TOKENS]
        batch = {s: s.next_span(s.num_uncached, s.draft(len(live))) for s in stepping}
        prefilling = [sequence for sequence in live if sequence not in batch]
        self._steps_until_chunk -= 1
        if prefilling and (not batch or self._steps_until_chunk < 0):
            chosen = min(prefilling, key=lambda sequence: sequence.num_uncached)
            size = self._background_chunk_size if chosen.job.is_background else self._chunk_size
            # Any pass reads all the weights, so a short last chunk joins the one before.
            is_last = chosen.num_uncached < 2 * size
            batch[chosen] = chosen.next_span(chosen.num_uncached if is_last else size)
            self._steps_until_chunk = 0 if is_last else STEPS_BETWEEN_CHUNKS
        return batch


def _is_dispensable(batch: dict[Sequence, Span]) -> bool:
    """Whether the pass may be aborted.

    A cancelled request still finishes its chunk of prompt, or quick typing would abort every one.
    """
    return all(s.is_finished and (s.job.is_background or not s.is_prefilling) for s in batch)

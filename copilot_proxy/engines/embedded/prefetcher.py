"""Prefills long prompts between keystrokes, without losing work to each of them.

A chunk takes a CPU longer than the gap between two keys, and a context cannot start one pass in the
middle of another. So this has a context and a thread of its own, and its pass waits where it is
while keys are answered. A finished KV cache is handed to the slots through their swap space.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from copilot_proxy.engines.base import Finish, Job, PromptRead
from copilot_proxy.engines.embedded.llama import Aborted, LlamaContext, LlamaModel, Span
from copilot_proxy.engines.embedded.sequence import Emit
from copilot_proxy.engines.embedded.slots import Slot, Swapped
from copilot_proxy.engines.embedded.threads import ThreadTuner
from copilot_proxy.engines.tokenizers.base import shared_length
from copilot_proxy.errors import EngineFailure


class Prefetcher:
    def __init__(
        self,
        weights: LlamaModel,
        slots: LlamaContext,
        tuner: ThreadTuner,
        *,
        context_length: int,
        chunk_size: int,
        slots_are_idle: threading.Event,
        hand_over: Callable[[Swapped], None],
    ) -> None:
        """Raises EngineFailure if the slots, which must be empty, cannot take over its caches."""
        self._slots = slots
        self._thread = threading.Thread(target=self._run, name="prefetcher", daemon=True)
        self._context = LlamaContext(
            weights,
            context_length=context_length,
            num_slots=1,
            batch_size=chunk_size,
            num_threads=tuner.num_threads,
            should_abort=lambda: self._thread.is_alive() and self._is_pass_useless(),
        )
        self._slot = Slot(self._context, 0, np.empty(0, np.int32))
        self._tuner, self._context_length, self._chunk_size = tuner, context_length, chunk_size
        self._slots_are_idle, self._hand_over = slots_are_idle, hand_over
        self._changed = threading.Condition()
        self._wanted: tuple[Job, Emit] | None = None
        self._is_closed = False
        self._ids_in_pass: tuple[int, ...] = ()  # from the prompt's start to the chunk's end
        self._try_handing_over()
        self._thread.start()

    def take(self, job: Job, emit: Emit) -> bool:
        """Starts prefilling the job's prompt. Returns False if the slots must do it instead."""
        is_suited = self._chunk_size < len(job.prompt_ids) <= self._context_length
        with self._changed:
            if self._wanted or not is_suited:
                return False
            self._wanted = job, emit
            self._changed.notify()
        return True

    def cancel(self, job: Job) -> None:
        """Suspends the current pass, which resumes if the next job has the same prefix."""
        with self._changed:
            if self._wanted and self._wanted[0] is job:
                self._wanted = None

    def close(self) -> None:
        """Stops the thread and frees the context. The scheduler must have stopped first."""
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        self._slots_are_idle.set()
        self._thread.join()
        self._context.close()

    def _try_handing_over(self) -> None:
        try:
            self._context.decode([Span(0, 0, [0], num_logits=0)])
            self._slots.restore(0, self._context.save_for(self._slots))
        except EngineFailure:
            self._context.close()
            raise
        finally:
            self._slots.truncate(0, 0)

    def _wait_for_work(self) -> tuple[Job, Emit] | None:
        """Blocks until there is a job and the slots are idle. Returns None after `close`."""
        self._slots_are_idle.wait()
        with self._changed:
            self._changed.wait_for(lambda: self._wanted or self._is_closed)
            return None if self._is_closed else self._wanted

    def _is_pass_useless(self) -> bool:
        """llama.cpp calls this between operations. It pauses the pass by blocking."""
        if (wanted := self._wait_for_work()) is None:
            return True
        job, ids = wanted[0], self._ids_in_pass
        return job.owner != self._slot.owner or job.prompt_ids[: len(ids)] != ids

    def _run(self) -> None:
        while wanted := self._wait_for_work():
            job, emit = wanted
            try:
                if self._prefill_a_chunk(job):
                    continue
                self._hand_over(
                    Swapped(job.owner, self._slot.ids, self._context.save_for(self._slots))
                )
                emit(PromptRead(0))
                emit(Finish("length"))
            except EngineFailure as failure:
                emit(failure)
            self.cancel(job)

    def _prefill_a_chunk(self, job: Job) -> bool:
        """Prefills the next chunk. Returns False if the whole prompt is already cached."""
        slot, prompt = self._slot, np.array(job.prompt_ids, np.int32)
        slot.truncate(shared_length(slot.ids, prompt) if slot.owner == job.owner else 0)
        slot.owner, start = job.owner, len(slot.ids)
        if start == len(prompt):
            return False
        self._ids_in_pass = job.prompt_ids[: start + self._chunk_size]
        self._context.set_threads(self._tuner.choose_threads(time.perf_counter()))
        with suppress(Aborted):
            self._context.decode([Span(0, start, self._ids_in_pass[start:], num_logits=0)])
            slot.append(prompt[start : start + self._chunk_size])
        return True

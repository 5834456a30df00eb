"""Runs the scheduler on a thread of its own, behind the asynchronous engine contract."""

import asyncio
import atexit
import logging
import queue
import threading
import time
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from copilot_proxy.engines.base import Abilities, Event, Finish, Job, Model
from copilot_proxy.engines.embedded import machine
from copilot_proxy.engines.embedded.drafting import DraftSizer
from copilot_proxy.engines.embedded.kernels.library import attach
from copilot_proxy.engines.embedded.llama import LlamaContext, LlamaModel, Span, has_gpu
from copilot_proxy.engines.embedded.preflight import check_model_file
from copilot_proxy.engines.embedded.scheduler import Scheduler, batch_size
from copilot_proxy.engines.embedded.sequence import Sequence
from copilot_proxy.engines.embedded.sizing import Device, choose_size, should_use_gpu
from copilot_proxy.engines.embedded.slots import SwapSpace
from copilot_proxy.engines.embedded.speed import PassTimes
from copilot_proxy.engines.embedded.threads import SAMPLE_SECONDS, ThreadTuner
from copilot_proxy.errors import EngineFailure, EngineUnavailable, SetupError

logger = logging.getLogger(__name__)


class EmbeddedEngine:
    def __init__(
        self,
        path: Path,
        *,
        name: str,
        context_length: int | None = None,
        num_slots: int | None = None,
        num_threads: int | None = None,
        device: Device = "auto",
        swaps: bool = True,
        drafts: bool = True,
        known: Model | None = None,
    ) -> None:
        """`known` is an earlier engine's model for the same file. It skips checks and warm-up."""
        use_gpu = should_use_gpu(device, has_gpu=has_gpu())
        if not known:
            check_model_file(path)
        if not use_gpu:
            attach()
        memory = machine.available_memory()
        self.weights = _load_weights(path, memory, use_gpu=use_gpu)
        self.size = size = choose_size(
            self.weights,
            memory,
            use_gpu=use_gpu,
            context_length=context_length,
            num_slots=num_slots,
            num_threads=num_threads,
        )
        try:
            self._context = LlamaContext(
                self.weights,
                context_length=size.context_length,
                num_slots=size.num_slots,
                batch_size=batch_size(size.chunk_size, size.num_slots),
                num_threads=size.num_threads,
            )
        except SetupError as error:
            raise SetupError(f"Cannot make {size}: {error}. Lower --context or --slots.") from None
        self._times = PassTimes(known.prefill_speed if known else None)
        # A recurrent state cannot be cut back to where a draft went wrong.
        self._sizer = DraftSizer(self._times) if drafts and not self.weights.is_recurrent else None
        if not known:
            self._warm_up(min(size.chunk_size, size.context_length))
        self.model = Model(
            name=name,
            tokenizer=known.tokenizer if known else self.weights.read_tokenizer(),
            context_length=size.context_length,
            abilities=Abilities(
                score_from=True, background_work=True, searches_spellings=True, mixes_counts=True
            ),
            max_parallel_jobs=size.num_slots,
            prefill_speed=self._times.prefill.tokens_per_second,
            engine_name="llama.cpp",
            is_compute_bound=not use_gpu,
        )
        self.model.tokenizer.build_tables()
        self._tuner = ThreadTuner(size.num_threads)
        self._scheduler = Scheduler(
            self._context,
            self._tuner,
            self._times,
            num_slots=size.num_slots,
            chunk_size=size.chunk_size,
            swap=SwapSpace(size.swap_bytes if swaps else 0),
        )
        self._inbox: queue.SimpleQueue[Sequence | None] = queue.SimpleQueue()
        self._is_closed = False
        self._thread = threading.Thread(target=self._run, name="engine", daemon=True)
        self._thread.start()
        if use_gpu:
            atexit.register(self._stop)  # no pass may run while the GPU's memory is freed

    async def describe(self) -> Model:
        await self.check_health()
        if self.model.prefill_speed != self._times.prefill.tokens_per_second:
            self.model = replace(self.model, prefill_speed=self._times.prefill.tokens_per_second)
        return self.model

    async def check_health(self) -> None:
        if self._is_closed or not self._thread.is_alive():
            raise EngineUnavailable("The engine has stopped.")

    async def generate(self, job: Job) -> AsyncGenerator[Event, None]:
        await self.check_health()
        self.model.check(job)
        loop = asyncio.get_running_loop()
        events: asyncio.Queue[Event | Exception] = asyncio.Queue()

        def emit(event: Event | Exception) -> None:
            with suppress(RuntimeError):  # the loop has closed, so nobody is listening
                loop.call_soon_threadsafe(events.put_nowait, event)

        sequence = Sequence(job, self.model, emit, self._sizer)
        self._inbox.put(sequence)
        self._scheduler.make_way_for(sequence)
        try:
            while True:
                event = await events.get()
                if isinstance(event, Exception):
                    raise event
                yield event
                if isinstance(event, Finish):
                    return
        finally:
            self._scheduler.cancel(sequence)

    async def close(self) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        await asyncio.to_thread(self._stop)
        self._context.close()
        self.weights.close()

    def _stop(self) -> None:
        atexit.unregister(self._stop)
        self._inbox.put(None)
        self._thread.join()

    def _warm_up(self, num_tokens: int) -> None:
        """Touches the weights, and measures a prefill speed for sizing the first window."""
        for count in 2, num_tokens, 1:
            started_at = time.perf_counter()
            self._context.decode([Span(0, 0, [0] * count, num_logits=1)])
            self._times.note(count, time.perf_counter() - started_at)
            self._context.truncate(0, 0)

    def _run(self) -> None:
        scheduler = self._scheduler
        while self._receive():
            try:
                scheduler.step()
            except EngineFailure as failure:
                scheduler.fail_all(failure)
            except Exception:
                logger.exception("The engine's loop failed")
                scheduler.fail_all(EngineFailure("The engine failed; the server's log says why."))
        scheduler.fail_all(EngineUnavailable("The server is shutting down."))

    def _receive(self) -> bool:
        """Empties the inbox, and sleeps while there is no work. Returns False at shutdown."""
        while self._scheduler.is_idle or not self._inbox.empty():
            try:
                sequence = self._inbox.get(timeout=SAMPLE_SECONDS)
            except queue.Empty:
                # The next job would otherwise go by the average load of the whole pause.
                self._tuner.choose_threads(time.perf_counter())
                continue
            if sequence is None:
                return False
            self._scheduler.add(sequence)
        return True


def _load_weights(path: Path, memory: int, *, use_gpu: bool) -> LlamaModel:
    """Copies the weights into memory if they fit, so that changes to the file cannot harm them."""
    if is_mapped := not use_gpu and path.stat().st_size > memory:
        logger.warning("%s is larger than the free memory. Do not change it while it runs.", path)
    try:
        return LlamaModel(path, use_gpu=use_gpu, is_mapped=is_mapped)
    except SetupError as error:
        hint = " If it does not fit the GPU, pass --device cpu." if use_gpu else ""
        raise SetupError(f"Cannot load {path}: {error}.{hint}") from None

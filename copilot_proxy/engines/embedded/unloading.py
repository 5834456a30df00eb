"""Frees the model and its caches while nobody uses them, and loads it again for the next job."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

from copilot_proxy.engines.base import Event, Job, Model
from copilot_proxy.engines.embedded.allocator import return_memory
from copilot_proxy.engines.embedded.engine import EmbeddedEngine
from copilot_proxy.engines.embedded.llama import LlamaModel
from copilot_proxy.engines.embedded.sizing import Size
from copilot_proxy.errors import EngineUnavailable, SetupError

logger = logging.getLogger(__name__)


class UnloadingEngine:
    """Unloads an idle embedded engine. Only completions count as use; health checks do not."""

    model: Model
    size: Size

    def __init__(
        self,
        path: Path,
        open_engine: Callable[..., EmbeddedEngine],
        *,
        idle_seconds: float,
        on_change: Callable[[bool], None] = lambda is_loaded: None,
    ) -> None:
        self._path, self._open_engine = path, open_engine
        self._idle_seconds, self._on_change = idle_seconds, on_change
        self._vocabulary: LlamaModel | None = None
        self._encoding = threading.Lock()  # text is encoded on other threads too
        self._engine: EmbeddedEngine | None = self._open_afresh(cache_epoch=0)
        self._num_jobs, self._used_at = 0, time.monotonic()
        self._switch: asyncio.Task[None] | None = None  # loading or unloading
        self._watch: asyncio.Task[None] | None = None

    async def describe(self) -> Model:
        await self.check_health()
        if self._engine:
            speed = (await self._engine.describe()).prefill_speed
            if speed != self.model.prefill_speed:
                self.model = replace(self.model, prefill_speed=speed)
        return self.model

    async def check_health(self) -> None:
        self._watch = self._watch or asyncio.create_task(self._unload_when_idle())
        if self._engine or self._has_file_changed():
            await (await self._loaded()).check_health()

    async def wake(self) -> None:
        """Loads the model before a prompt is encoded, so that the vocabulary is read only once."""
        self._used_at = time.monotonic()
        await self._loaded()

    async def generate(self, job: Job) -> AsyncGenerator[Event, None]:
        self._num_jobs += 1
        try:
            engine = await self._loaded()
            async with aclosing(engine.generate(job)) as events:
                async for event in events:
                    yield event
        finally:
            self._num_jobs, self._used_at = self._num_jobs - 1, time.monotonic()

    async def close(self) -> None:
        if self._watch:
            self._watch.cancel()
        if self._switch:
            await asyncio.gather(self._switch, return_exceptions=True)
        await self._free()

    async def _loaded(self) -> EmbeddedEngine:
        while self._engine is None:
            if self._switch is None or self._switch.done():
                self._switch = asyncio.create_task(self._load())
            await asyncio.shield(self._switch)  # an editor hangs up at each key
        return self._engine

    async def _load(self) -> None:
        try:
            engine = await asyncio.to_thread(self._open_again)
        except SetupError as error:
            raise EngineUnavailable(f"The model could not be loaded again. {error}") from None
        self._replace_engine(engine)
        self._used_at = time.monotonic()
        logger.warning("Loaded %s again.", self.model.name)
        self._on_change(True)

    def _open_again(self) -> EmbeddedEngine:
        if self._has_file_changed():
            return self._open_afresh(self.model.cache_epoch)
        size = self.size  # the windows were planned for it, whatever memory is free now
        return self._open_engine(
            known=self.model, context_length=size.context_length, num_slots=size.num_slots
        )

    def _open_afresh(self, cache_epoch: int) -> EmbeddedEngine:
        stamp, engine = _stamp_of(self._path), self._open_engine()
        tokenizer = replace(engine.model.tokenizer, encode_plain=self._encode)
        self.model = replace(engine.model, tokenizer=tokenizer, cache_epoch=cache_epoch)
        self.size, self._stamp = engine.size, stamp
        return engine

    async def _unload_when_idle(self) -> None:
        while True:
            seconds_left = self._used_at + self._idle_seconds - time.monotonic()
            await asyncio.sleep(seconds_left if seconds_left > 0 else self._idle_seconds)
            is_switching = self._switch and not self._switch.done()
            is_due = time.monotonic() >= self._used_at + self._idle_seconds
            if is_due and not is_switching and (self._engine or self._vocabulary):
                self._switch = asyncio.create_task(self._unload())

    async def _unload(self) -> None:
        if self._num_jobs:
            return
        if was_loaded := self._engine is not None:
            self.model = replace(self.model, cache_epoch=self.model.cache_epoch + 1)
        await self._free()
        self.model.tokenizer.forget()
        return_memory()
        if was_loaded:
            logger.warning("Unloaded %s, which was idle.", self.model.name)
            self._on_change(False)

    async def _free(self) -> None:
        if engine := self._replace_engine(None):
            await engine.close()

    def _replace_engine(self, engine: EmbeddedEngine | None) -> EmbeddedEngine | None:
        """Replaces the engine. Returns the old one once no thread is encoding with it."""
        with self._encoding:
            if self._vocabulary:
                self._vocabulary.close()
            earlier, self._engine, self._vocabulary = self._engine, engine, None
        return earlier

    def _encode(self, text: str) -> list[int]:
        """Tokenizes without loading the weights, so that indexing a saved file wakes nothing."""
        with self._encoding:
            if self._engine:
                return self._engine.weights.tokenize(text)
            if self._vocabulary is None:
                if self._has_file_changed():
                    raise EngineUnavailable("The model's file has changed. Send the request again.")
                self._vocabulary = LlamaModel(self._path, use_gpu=False, vocabulary_only=True)
            return self._vocabulary.tokenize(text)

    def _has_file_changed(self) -> bool:
        return _stamp_of(self._path) != self._stamp


def _stamp_of(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns

"""An engine that finds out what an OpenAI-compatible server runs, and checks it."""

import asyncio
import math
import os
import time
from pathlib import Path

from converter.hub_client import is_repo_id
from copilot_proxy.engines.base import Model
from copilot_proxy.engines.remote import RemoteEngine, Served, fitted
from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.engines.tokenizers.checkpoint import load_tokenizer
from copilot_proxy.engines.upstream import checks
from copilot_proxy.engines.upstream.calls import Calls
from copilot_proxy.engines.upstream.completions import Completions
from copilot_proxy.engines.upstream.connection import Connection, Refusal, root_of
from copilot_proxy.engines.upstream.llama_server import LlamaServer
from copilot_proxy.engines.upstream.model_info import Kind, ModelInfo, read_model_info
from copilot_proxy.errors import EngineUnavailable, SetupError

# Joining takes downloads and work of the model, so a verdict against a server stands for a while.
REJOIN_SECONDS = 10.0


class UpstreamEngine(RemoteEngine[ModelInfo]):
    def __init__(
        self,
        url: str,
        *,
        model_name: str | None = None,
        tokenizer: Tokenizer | None = None,
        context_length: int | None = None,
        key: str | None = None,
        ca_file: Path | None = None,
        stall_seconds: float = 60.0,
    ) -> None:
        """Does not contact the server. Raises SetupError for a bad URL, key or CA."""
        super().__init__(root_of(url))
        self._connection = Connection(
            self.address,
            key=key,
            ca_file=ca_file,
            stall_seconds=stall_seconds,
            on_reply=self.watchdog.note_reply,
        )
        self._model_name = model_name
        self._tokenizer = tokenizer
        self._context_length = context_length
        self._refused: tuple[ModelInfo | None, str, float] = (None, "", -math.inf)

    async def close(self) -> None:
        await super().close()
        await self._connection.close()

    async def _look(
        self, known: Served[ModelInfo] | None, *, has_been_away: bool
    ) -> Served[ModelInfo]:
        try:
            info = await self._read_card()
            if known is not None and known.description == info and not has_been_away:
                await checks.check_spelling(self._connection, info, known.model.tokenizer)
                return known
            return await self._join_unless_refused(info, known)
        except SetupError as error:
            raise self._connection.unavailable(f"cannot be served: {error}") from None
        except Refusal as refusal:
            # It was asked nothing of a user's, so its words can be shown.
            words = " ".join(refusal.words.split())
            raise EngineUnavailable(f"{refusal}{words and ': '}{words}") from None

    async def _read_card(self) -> ModelInfo:
        try:
            return await read_model_info(self._connection, self._model_name)
        except EngineUnavailable:
            self._refused = (None, "", -math.inf)  # it may come back mended
            raise

    async def _join_unless_refused(
        self, info: ModelInfo, known: Served[ModelInfo] | None
    ) -> Served[ModelInfo]:
        refused_card, reason, until = self._refused
        if info == refused_card and time.monotonic() < until:
            raise SetupError(reason)
        try:
            return await self._join(info, known)
        except SetupError as error:
            self._refused, self._served = (
                (info, str(error), time.monotonic() + REJOIN_SECONDS),
                None,
            )
            raise

    async def _join(self, info: ModelInfo, known: Served[ModelInfo] | None) -> Served[ModelInfo]:
        connection, context_length = self._connection, self._context_for(info)
        known = known if known is not None and known.description == info else None
        if known:
            tokenizer = known.model.tokenizer  # what is cached above belongs to this object
        else:
            tokenizer = self._tokenizer or await asyncio.to_thread(_find_tokenizer, info)
            tokenizer = fitted(tokenizer, info.vocab_size)
        if not await checks.check_spelling(connection, info, tokenizer):
            await checks.check_answers_agree(connection, info, tokenizer)
        if info.context_length is None:
            await checks.check_context(connection, info, tokenizer, context_length)
        speaker = LlamaServer if info.kind is Kind.LLAMA else Completions
        dialect = speaker(connection, info, tokenizer)
        if known:
            speed = known.model.prefill_speed
        else:
            speed = await checks.time_slow_reading(dialect, info, tokenizer)
        model = Model(
            name=info.title,
            tokenizer=tokenizer,
            context_length=context_length,
            abilities=await checks.find_abilities(dialect, info, tokenizer),
            max_parallel_jobs=info.num_slots,
            engine_name=info.kind.value,
            prefill_speed=speed,
            is_compute_bound=speed is not None,  # only a CPU is slow enough to be timed
        )
        return Served(info, model, Calls(connection, dialect, tokenizer, context_length))

    def _context_for(self, info: ModelInfo) -> int:
        asked, stated = self._context_length, info.context_length
        if asked and stated and asked > stated:
            raise SetupError(f"--context is larger than its own context of {stated} tokens")
        if not (context_length := asked or stated):
            raise SetupError("it does not say how long its context is. Give that with --context")
        return context_length


def _find_tokenizer(info: ModelInfo) -> Tokenizer:
    """From the model's files if this machine has them too, or else from the hub."""
    paths = [info.source] if os.path.exists(info.source) else []  # noqa: PTH110 (never raises)
    # GGUF repositories hold no tokenizer, and are named after the checkpoint that does.
    names = (name.partition(":")[0].removesuffix("-GGUF") for name in (info.source, info.id))
    hub_ids = [n for n in names if "/" in n and is_repo_id(n) and not n.endswith(".gguf")]
    problem = f"this machine does not have {info.source}"
    for source in dict.fromkeys([*paths, *hub_ids]):
        try:
            return load_tokenizer(source)
        except SetupError as error:
            problem = str(error)
    raise SetupError(f"{problem}. Give --tokenizer the model's hub id, folder or GGUF file")

"""An engine that finds out what an OpenAI-compatible server runs, and checks it."""

import asyncio
import os
import time

from converter.hub_client import is_repo_id
from copilot_proxy.engines.base import Model
from copilot_proxy.engines.remote import RemoteEngine, Served, fitted
from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.engines.tokenizers.checkpoint import load_tokenizer
from copilot_proxy.engines.upstream import checks
from copilot_proxy.engines.upstream.completions import Completions
from copilot_proxy.engines.upstream.connection import Refusal, UpstreamConnection
from copilot_proxy.engines.upstream.llama_server import LlamaServer
from copilot_proxy.engines.upstream.model_info import ModelInfo, ServerKind, read_model_info
from copilot_proxy.errors import EngineUnavailable, SetupError

# Joining takes downloads and work of the model, so a verdict against a server stands for a while.
REJOIN_SECONDS = 10.0


class UpstreamEngine(RemoteEngine[UpstreamConnection]):
    _refused: tuple[ModelInfo, str, float] | None = None  # what was refused, why, and until when

    async def _look(self, known: Served | None, *, has_been_away: bool) -> Served:
        try:
            info = await self._read_info()
            known = known if known and known.description == info else None
            if known and not has_been_away:
                await checks.check_spelling(self._connection, info, known.model.tokenizer)
                return known
            return await self._join_unless_refused(info, known and known.model)
        except SetupError as error:
            raise self._connection.unavailable(f"cannot be served: {error}") from None
        except Refusal as refusal:
            # It was sent no user's code, so its reply can be shown.
            body = " ".join(refusal.body.split())
            raise EngineUnavailable(f"{refusal}{body and ': '}{body}") from None

    async def _read_info(self) -> ModelInfo:
        try:
            return await read_model_info(self._connection, self._model_name)
        except EngineUnavailable:
            self._refused = None  # it may come back mended
            raise

    async def _join_unless_refused(self, info: ModelInfo, known: Model | None) -> Served:
        match self._refused:
            case refused_info, reason, until if refused_info == info and time.monotonic() < until:
                raise SetupError(reason)
        try:
            return await self._join(info, known)
        except SetupError as error:
            self._refused = info, str(error), time.monotonic() + REJOIN_SECONDS
            self._served = None
            raise

    async def _join(self, info: ModelInfo, known: Model | None) -> Served:
        """Check the server. `known` is its model, if it served the same one before it was away."""
        context_length = self._context_for(info)
        if known:
            tokenizer = known.tokenizer  # what is cached above belongs to this object
        else:
            tokenizer = self._tokenizer or await asyncio.to_thread(_find_tokenizer, info)
            tokenizer = fitted(tokenizer, info.vocab_size)
        dialect = LlamaServer if info.kind is ServerKind.LLAMA else Completions
        server = dialect(self._connection, info, tokenizer, context_length)
        if not await checks.check_spelling(self._connection, info, tokenizer):
            await checks.check_answers_agree(server)
        if info.context_length is None:
            await checks.check_context(server)
        speed = known.prefill_speed if known else await checks.time_slow_prefill(server)
        model = Model(
            name=info.title,
            tokenizer=tokenizer,
            context_length=context_length,
            abilities=await checks.find_abilities(server),
            max_parallel_jobs=info.num_slots,
            engine_name=info.kind.value,
            prefill_speed=speed,
            is_compute_bound=speed is not None,  # only a CPU is slow enough to be timed
        )
        return Served(info, model, server)

    def _context_for(self, info: ModelInfo) -> int:
        asked, stated = self._context_length, info.context_length
        if asked and stated and asked > stated:
            raise SetupError(f"--context is larger than its own context of {stated} tokens")
        if not (context_length := asked or stated):
            raise SetupError("it does not say how long its context is. Give that with --context")
        return context_length


def _find_tokenizer(info: ModelInfo) -> Tokenizer:
    """Load the tokenizer from the model's files if this machine has them, or else from the hub."""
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

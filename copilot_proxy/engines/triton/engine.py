"""An engine that finds out what a Triton server runs, and follows it through restarts."""

import asyncio
from typing import Any

from copilot_proxy.engines.base import Model
from copilot_proxy.engines.remote import RemoteEngine, Served, fitted
from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.engines.tokenizers.checkpoint import load_tokenizer
from copilot_proxy.engines.triton.connection import TritonConnection
from copilot_proxy.engines.triton.profile import ModelProfile, TritonBackend, read_profile
from copilot_proxy.engines.triton.short_calls import ShortCalls
from copilot_proxy.engines.triton.single_call import SingleCall
from copilot_proxy.errors import EngineUnavailable, SetupError


class TritonEngine(RemoteEngine[TritonConnection]):
    async def _look(self, known: Served | None, *, has_been_away: bool) -> Served:
        name = await self._connection.find_ready_model(self._model_name)
        config = await self._connection.model_config(name)
        if known is not None and known.description == config:
            return known
        return await asyncio.to_thread(self._adapt_to, config)

    def _adapt_to(self, config: Any) -> Served:
        try:
            profile = read_profile(config, self._context_length)
            tokenizer = fitted(self._tokenizer or _own_tokenizer(profile), profile.vocab_size)
            _check_end_id(tokenizer, profile.end_id)
        except SetupError as error:
            message = f"Triton's model {config.name} cannot be served: {error}"
            raise EngineUnavailable(message) from None
        model = Model(
            name=profile.title,
            tokenizer=tokenizer,
            context_length=profile.context_length,
            abilities=profile.abilities,
            engine_name="Triton",
        )
        runner = SingleCall if profile.backend is TritonBackend.OUR_PYTHON else ShortCalls
        return Served(config, model, runner(self._connection, profile, tokenizer))


def _own_tokenizer(profile: ModelProfile) -> Tokenizer:
    advice = "Name the checkpoint's folder or hub id with --tokenizer"
    if profile.tokenizer is None:
        raise SetupError(f"its config names no tokenizer. {advice}")
    try:
        return load_tokenizer(profile.tokenizer)
    except SetupError as error:
        raise SetupError(f"{error}. {advice}") from None


def _check_end_id(tokenizer: Tokenizer, end_id: int | None) -> None:
    if end_id is not None and end_id not in tokenizer.markers.values():
        raise SetupError(f"its end_id, {end_id}, is not a control token in the tokenizer")

"""Runs jobs on our own Python-backend model, each as one streamed call that can be cancelled."""

import random
from collections.abc import AsyncGenerator
from contextlib import aclosing

from numpy.typing import ArrayLike

from copilot_proxy.engines.base import Event, Finish, Job, PromptRead, Score, shortfall_penalty
from copilot_proxy.engines.remote import Runner, cache_salt, token_of
from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.engines.triton.connection import Tensors, TritonConnection
from copilot_proxy.engines.triton.forced_start import StartForcer
from copilot_proxy.engines.triton.profile import ModelProfile
from copilot_proxy.engines.triton.stop_words import StopSpeller, word_lists
from copilot_proxy.errors import EngineFailure


class SingleCall(Runner):
    def __init__(
        self, connection: TritonConnection, profile: ModelProfile, tokenizer: Tokenizer
    ) -> None:
        self._connection = connection
        self._profile = profile
        self._tokenizer = tokenizer
        self._speller = StopSpeller(tokenizer)
        self._forcer = StartForcer(tokenizer)

    async def generate(self, job: Job) -> AsyncGenerator[Event, None]:
        # Without a salt, the cached count would tell one owner how another's code begins.
        is_private = "cache_salt" in self._profile.input_types or not job.owner
        num_seen = len(job.prompt_ids)
        responses = self._connection.stream(self._profile.name, self._inputs(job))
        async with aclosing(responses):
            async for outputs in responses:
                token_ids, scores = outputs["output_ids"].ravel(), _scores(outputs)
                if "num_cached" in outputs:
                    if is_private or job.score_prompt:  # a scored prompt is always read afresh
                        yield PromptRead(outputs["num_cached"].item(), scores)
                elif len(token_ids) > num_seen:
                    num_seen, id_ = len(token_ids), int(token_ids[-1])
                    if id_ not in job.end_ids:
                        yield token_of(id_, self._tokenizer, scores[0] if scores else None)
                if "is_stopped" in outputs:
                    yield Finish("stop" if outputs["is_stopped"].item() else "length")
                    return
        raise EngineFailure(f"Triton's model {self._profile.name} ended its answer early")

    def _inputs(self, job: Job) -> Tensors:
        sampling = job.sampling
        top_k = min(sampling.top_k, len(self._tokenizer.pieces))
        # In single precision a smaller top_p would become 0, which means off.
        top_p = max(sampling.top_p, 1e-30)
        row: dict[str, ArrayLike] = {
            "input_ids": job.prompt_ids,
            "input_lengths": [len(job.prompt_ids)],
            "request_output_len": [min(job.max_new_tokens, self._profile.context_length)],
            "end_id": sorted(job.end_ids),
            "stop_words_list": word_lists([self._speller.words(job.stops)])[0],
            "temperature": [sampling.temperature],
            "runtime_top_k": [1 if sampling.is_greedy else top_k],
            "runtime_top_p": [top_p],
            "random_seed": [random.getrandbits(64) if sampling.seed is None else sampling.seed],
            "presence_penalty": [sampling.presence_penalty],
            "frequency_penalty": [sampling.frequency_penalty],
            "logit_bias_ids": list(sampling.logit_bias),
            "logit_bias_values": list(sampling.logit_bias.values()),
            "forced_moves": self._forcer.moves(job.forced_start),
            "free_shortfall": [not shortfall_penalty(job.forced_start[:-1], job.forced_start)],
            "num_top_log_probs": [] if job.logprobs is None else [job.logprobs],
            "is_prompt_scored": [job.score_prompt],
            "cache_salt": list(cache_salt(job.owner)) if job.owner else [],
        }
        return {name: array[None] for name, array in self._profile.typed(row).items() if array.size}


def _scores(outputs: Tensors) -> tuple[Score, ...]:
    if "token_log_probs" not in outputs:
        return ()
    logprobs = outputs["token_log_probs"][0].tolist()
    if "top_ids" not in outputs:
        return tuple(map(Score, logprobs))
    tops = zip(outputs["top_ids"][0].tolist(), outputs["top_log_probs"][0].tolist(), strict=True)
    return tuple(map(Score, logprobs, (dict(zip(*top, strict=True)) for top in tops)))

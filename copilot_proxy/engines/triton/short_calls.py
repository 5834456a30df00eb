"""Jobs on FasterTransformer and FauxPilot's Python model, neither of which can be cancelled.

A job is a series of short calls, each sent only when the caller asks for more.
"""

import random
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

import numpy as np
from numpy.typing import ArrayLike

from copilot_proxy.engines.base import Event, Finish, Job, Sampling
from copilot_proxy.engines.remote import token_of
from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.engines.triton.batching import Batcher, BatchLimits, BatchRow, BatchSettings
from copilot_proxy.engines.triton.connection import Tensors, TritonConnection
from copilot_proxy.engines.triton.profile import ModelProfile, TritonBackend
from copilot_proxy.engines.triton.stop_words import StopSpeller, word_lists
from copilot_proxy.errors import EngineFailure

# Each call reads the prompt again, so this trades that cost against the most work that an
# abandoned job can leave on the GPU.
TOKENS_PER_CALL = 32
# Each row takes several buffers the size of the vocabulary, however short it is.
MAX_ROWS = 64
# Below these a half-precision logit overflows, or top_p rounds to the 0 that ends old
# FasterTransformer's process. Either way only the likeliest token was in the running.
MIN_TEMPERATURE = 0.005
MIN_TOP_P = 1e-5

# For configs that require inputs which we have no use for.
_NEUTRAL: dict[str, ArrayLike] = {
    "start_id": [0],
    "beam_width": [1],
    "beam_search_diversity_rate": [0.0],
    "len_penalty": [1.0],
    "repetition_penalty": [1.0],
    "is_return_log_probs": [False],
    "bad_words_list": [[0], [-1]],
}


class ShortCalls:
    def __init__(
        self, connection: TritonConnection, profile: ModelProfile, tokenizer: Tokenizer
    ) -> None:
        self._connection = connection
        self._profile = profile
        self._tokenizer = tokenizer
        self._speller = StopSpeller(tokenizer)
        self._is_fauxpilot = profile.backend is TritonBackend.FAUXPILOT_PYTHON
        limits = BatchLimits(
            calls=profile.num_instances,
            rows=min(profile.max_batch_size, MAX_ROWS),
            row_tokens=profile.context_length,
            call_tokens=profile.max_batch_tokens,
        )
        self._batcher = Batcher(self._call, limits)

    async def generate(self, job: Job) -> AsyncGenerator[Event, None]:
        # The backend takes one end id, so the others go as stop words.
        end_id, *other_ends = sorted(job.end_ids or self._tokenizer.end_ids or [0])
        stop_words = [*self._speller.words(job.stops), *((id_,) for id_ in other_ends)]
        seeds = random.Random(job.sampling.seed)
        token_ids = list(job.prompt_ids)
        limit = min(len(token_ids) + job.max_new_tokens, self._profile.context_length)

        # A call that a stop word cuts short does not end the job. The word may have matched
        # partly in the prompt, and if it did not, the caller sees it and asks for no more.
        while (length := len(token_ids)) < limit:
            settings = _batch_settings(job.sampling, length if self._is_fauxpilot else None)
            row = BatchRow(
                prompt_ids=tuple(token_ids),
                num_wanted=min(limit - length, TOKENS_PER_CALL),
                settings=settings,
                # Old FasterTransformer samples rows one by one when their seeds differ.
                seed=0 if settings.top_k == 1 else seeds.getrandbits(31),
                end_id=end_id,
                stop_words=stop_words,
            )
            async with aclosing(self._batcher.run(row)) as new_ids:
                async for id_ in new_ids:
                    if id_ in job.end_ids:
                        yield Finish("stop")
                        return
                    token_ids.append(id_)
                    yield token_of(id_, self._tokenizer)
            if len(token_ids) == length:
                raise EngineFailure(f"Triton's model {self._profile.name} returned no tokens")
        yield Finish("length")

    async def close(self) -> None:
        await self._batcher.close()

    async def _call(self, batch: Sequence[BatchRow]) -> AsyncGenerator[list[list[int]], None]:
        lengths = [len(row.prompt_ids) for row in batch]
        inputs = self._inputs(batch, lengths)
        if not self._profile.is_decoupled:
            yield self._new_ids(await self._connection.infer(self._profile.name, inputs), lengths)
            return
        async with aclosing(self._connection.stream(self._profile.name, inputs)) as responses:
            async for outputs in responses:
                yield self._new_ids(outputs, lengths)

    def _inputs(self, batch: Sequence[BatchRow], lengths: Sequence[int]) -> Tensors:
        input_ids = np.zeros((len(batch), max(lengths)), self._profile.input_types["input_ids"])
        for padded, row in zip(input_ids, batch, strict=True):
            padded[: len(row.prompt_ids)] = row.prompt_ids
        required = self._profile.required_inputs
        same_for_all = {name: value for name, value in _NEUTRAL.items() if name in required} | {
            "request_output_len": [max(row.num_wanted for row in batch)],
            "temperature": [batch[0].settings.temperature],
            "runtime_top_k": [batch[0].settings.top_k],
            "runtime_top_p": [batch[0].settings.top_p],
        }
        return self._profile.typed(
            {name: np.array([value] * len(batch)) for name, value in same_for_all.items()}
            | {
                "input_ids": input_ids,
                "input_lengths": [[length] for length in lengths],
                "random_seed": [[row.seed] for row in batch],
                "end_id": [[row.end_id] for row in batch],
                "stop_words_list": word_lists([row.stop_words for row in batch]),
            }
        )

    def _new_ids(self, outputs: Tensors, lengths: Sequence[int]) -> list[list[int]]:
        try:
            rows = outputs["output_ids"].reshape(len(lengths), -1)
            totals = outputs["sequence_length"].reshape(len(lengths)).tolist()
        except (KeyError, ValueError):
            message = f"Triton's model {self._profile.name} returned malformed tensors"
            raise EngineFailure(message) from None
        # FasterTransformer counts a row's padding in sequence_length, but leaves it out of
        # output_ids. FauxPilot's model miscounts whenever the prompt holds an end token.
        counts = [rows.shape[1] if self._is_fauxpilot else t - max(lengths) for t in totals]
        return [
            row[start:][: max(count, 0)].tolist()
            for row, start, count in zip(rows, lengths, counts, strict=True)
        ]


def _batch_settings(sampling: Sampling, prompt_length: int | None) -> BatchSettings:
    if sampling.is_greedy or sampling.temperature < MIN_TEMPERATURE or sampling.top_p < MIN_TOP_P:
        return BatchSettings(1.0, 1, 1.0, prompt_length)
    top_k = min(sampling.top_k, 2**31 - 1)
    return BatchSettings(sampling.temperature, top_k, sampling.top_p, prompt_length)

"""Runs a job as calls to an upstream: one for each token of a forced start, then the rest."""

from abc import abstractmethod
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace

from copilot_proxy.engines.base import (
    Event,
    Finish,
    Job,
    PromptRead,
    Sampling,
    Score,
    Token,
    shortfall_penalty,
)
from copilot_proxy.engines.remote import LOST, Runner
from copilot_proxy.engines.resuming import resume
from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.engines.upstream.connection import UpstreamConnection
from copilot_proxy.engines.upstream.model_info import ModelInfo

# llama-server's seeds have 32 bits, and the largest stands for a random one.
_NUM_SEEDS = 2**32 - 1
MAX_BIASES = 1024  # vLLM's limit
# More than logits differ by, and far enough below the limit of 100 to add the job's own biases.
FORCING_BIAS = 60.0


def sampling_fields(sampling: Sampling) -> dict[str, object]:
    """Build OpenAI's fields. Neutral values are sent too, or the server's defaults would apply."""
    fields: dict[str, object] = {
        "temperature": 0 if sampling.is_greedy else sampling.temperature,
        "top_p": 1 if sampling.is_greedy else sampling.top_p,
        "presence_penalty": sampling.presence_penalty,
        "frequency_penalty": sampling.frequency_penalty,
    }
    if biases := {str(id_): bias for id_, bias in sampling.logit_bias.items() if bias}:
        fields["logit_bias"] = biases
    if sampling.seed is not None and not sampling.is_greedy:
        fields["seed"] = sampling.seed % _NUM_SEEDS
    return fields


def score_of(logprob: float, alternatives: Mapping[int, float], count: int) -> Score:
    ranked = sorted(alternatives.items(), key=lambda item: item[1], reverse=True)
    return Score(logprob, dict(ranked[:count]))


@dataclass
class Dialect(Runner):
    """The base of each kind of server's API, which supplies `call`."""

    connection: UpstreamConnection
    info: ModelInfo
    tokenizer: Tokenizer
    context_length: int

    @abstractmethod
    def call(self, job: Job) -> AsyncGenerator[Event, None]:
        """Make one call, and yield whatever the server reports, as it comes.

        The job asks for at least one token and has no forced start. The events may include an end
        token, a `PromptRead` at any point, and no `Finish`.
        """

    async def generate(self, job: Job) -> AsyncGenerator[Event, None]:
        is_first = True
        while job.forced_start and job.max_new_tokens:
            reading, token = await self._forced_token(job)
            if reading and is_first:
                yield reading
            if token is None:
                # The caller sees that the start is missing, and asks again without healing.
                yield Finish("length")
                return
            yield token
            if (rest := resume(job, [token], self.tokenizer, self.context_length)) is None:
                yield Finish("length")
                return
            job, is_first = rest, False
        async with aclosing(self._call_within_limits(job)) as events:
            async for event in events:
                if is_first or not isinstance(event, PromptRead):
                    yield event

    async def _forced_token(self, job: Job) -> tuple[PromptRead | None, Token | None]:
        """Generate the next token, among those that agree with the forced start.

        A bias lasts for a whole call, so each such token needs a call of its own. That costs the
        model nothing, since the server has cached all but the last token of the prompt.
        """
        agreeing = self.tokenizer.ids_agreeing_with(job.forced_start)
        # After a lone space most tokens agree. The model's own choice is likely one of them, and
        # if not, the lowest ids are the commonest.
        is_few = len(agreeing) <= MAX_BIASES
        attempts = [agreeing] if is_few else [[], sorted(agreeing)[:MAX_BIASES]]
        reading = None
        for favoured in attempts:
            step = replace(self._favouring(favoured, job), max_new_tokens=1, forced_start=b"")
            events = [event async for event in self._call_within_limits(step)]
            reading = reading or next((e for e in events if isinstance(e, PromptRead)), None)
            for event in events:
                if isinstance(event, Token) and event.id in agreeing:
                    return reading, event
        return reading, None

    def _favouring(self, ids: Sequence[int], job: Job) -> Job:
        def bias(id_: int) -> float:
            shortfall = shortfall_penalty(self.tokenizer.pieces[id_], job.forced_start)
            own = job.sampling.logit_bias.get(id_, 0)
            return min(FORCING_BIAS + own - shortfall, 100)

        biases = {id_: bias(id_) for id_ in ids} or job.sampling.logit_bias
        return replace(job, sampling=replace(job.sampling, logit_bias=biases))

    async def _call_within_limits(self, job: Job) -> AsyncGenerator[Event, None]:
        # No server reads a prompt for less than one token, and that token needs room.
        prompt_ids = job.prompt_ids[: None if job.score_prompt else self.context_length - 1]
        room = self.context_length - len(job.prompt_ids)
        num_wanted = min(job.max_new_tokens, room)
        asked = replace(job, prompt_ids=prompt_ids, max_new_tokens=max(num_wanted, 1))
        has_begun, finish = False, None
        async with aclosing(self.call(asked)) as events:
            # Read to the end even after a Finish, which keeps the connection for the next call.
            async for event in events:
                if isinstance(event, Finish):
                    finish = finish or event
                elif isinstance(event, PromptRead):
                    if not has_begun:
                        has_begun = True
                        yield event
                elif event.id in job.end_ids:
                    finish = Finish("stop")
                    if num_wanted > 1:
                        break
                elif num_wanted:
                    has_begun = True
                    yield event
        if finish is None:
            raise self.connection.unavailable(LOST)
        yield finish if num_wanted else Finish("length")

"""A job as calls to an upstream: one for each token of a forced start, then one for the rest."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace

from copilot_proxy.engines.base import Event, Finish, Job, PromptRead, Token, shortfall_penalty
from copilot_proxy.engines.resuming import resume
from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.engines.upstream.connection import LOST, Connection
from copilot_proxy.engines.upstream.dialect import Dialect

MAX_BIASES = 1024  # vLLM's limit
# More than logits differ by, and far enough below the limit of 100 to add the job's own biases.
FORCING_BIAS = 60.0


class Calls:
    def __init__(
        self, connection: Connection, dialect: Dialect, tokenizer: Tokenizer, context_length: int
    ) -> None:
        self._connection = connection
        self._dialect = dialect
        self._tokenizer = tokenizer
        self._context_length = context_length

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
            if (rest := resume(job, [token], self._tokenizer, self._context_length)) is None:
                yield Finish("length")
                return
            job, is_first = rest, False
        async with aclosing(self._call(job)) as events:
            async for event in events:
                if is_first or not isinstance(event, PromptRead):
                    yield event

    async def close(self) -> None:
        """Every call belongs to a job, which ends it."""

    async def _forced_token(self, job: Job) -> tuple[PromptRead | None, Token | None]:
        """The next token among those that agree with the forced start.

        A bias lasts for a whole call, so each such token needs a call of its own. That costs the
        model nothing, since the server has cached all but the last token of the prompt.
        """
        agreeing = self._tokenizer.ids_agreeing_with(job.forced_start)
        # After a lone space most tokens agree. The model's own choice is likely one of them, and
        # if not, the lowest ids are the commonest.
        attempts = (
            [agreeing] if len(agreeing) <= MAX_BIASES else [[], sorted(agreeing)[:MAX_BIASES]]
        )
        reading = None
        for favoured in attempts:
            step = replace(self._favouring(favoured, job), max_new_tokens=1, forced_start=b"")
            events = [event async for event in self._call(step)]
            reading = reading or next((e for e in events if isinstance(e, PromptRead)), None)
            for event in events:
                if isinstance(event, Token) and event.id in agreeing:
                    return reading, event
        return reading, None

    def _favouring(self, ids: Sequence[int], job: Job) -> Job:
        def bias(id_: int) -> float:
            shortfall = shortfall_penalty(self._tokenizer.pieces[id_], job.forced_start)
            own = job.sampling.logit_bias.get(id_, 0)
            return min(FORCING_BIAS + own - shortfall, 100)

        biases = {id_: bias(id_) for id_ in ids} or job.sampling.logit_bias
        return replace(job, sampling=replace(job.sampling, logit_bias=biases))

    async def _call(self, job: Job) -> AsyncGenerator[Event, None]:
        # No server reads a prompt for less than one token, and that token needs room.
        prompt_ids = job.prompt_ids[: None if job.score_prompt else self._context_length - 1]
        room = self._context_length - len(job.prompt_ids)
        num_wanted = min(job.max_new_tokens, room)
        asked = replace(job, prompt_ids=prompt_ids, max_new_tokens=max(num_wanted, 1))
        has_begun, finish = False, None
        async with aclosing(self._dialect.call(asked)) as events:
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
            raise self._connection.unavailable(LOST)
        yield finish if num_wanted else Finish("length")

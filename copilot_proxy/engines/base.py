"""The contract between the completion layer and every engine."""

from collections.abc import AsyncGenerator, Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol

from copilot_proxy.engines.counts import Counts
from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.errors import EngineUnavailable, InvalidRequest

FinishReason = Literal["stop", "length"]
ModelIdentity = tuple[str, int]

# For engines that cannot search a forced start's spellings. It is taken off the logit of a token
# that stops short of the text's end: its probability counts every way to go on, of which only one
# fits, so " n" would beat " numpy" for the text " nump".
SHORTFALL_PENALTY = 3.0


def shortfall_penalty(piece: bytes, forced: bytes) -> float:
    """Return the penalty for a token that stops short of the end of the forced text.

    An indent's last character belongs to the next word, so leaving just that one costs nothing.
    """
    is_short = len(piece) < len(forced) and forced[len(piece) :] not in (b" ", b"\t")
    return SHORTFALL_PENALTY * is_short


@dataclass(frozen=True, slots=True, kw_only=True)
class Sampling:
    """How to pick each token. The defaults pick the likeliest one."""

    temperature: float = 0.0
    top_k: int = 0  # 0 keeps every token
    top_p: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    logit_bias: Mapping[int, float] = field(default_factory=dict)
    seed: int | None = None  # 0 <= seed < 2**64

    @property
    def is_greedy(self) -> bool:
        # A colder temperature changes no choice, and dividing by it overflows.
        return self.temperature < 1e-5 or self.top_k == 1 or self.top_p == 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    """One sequence to continue.

    A request for several choices is several jobs, so each can be cancelled by itself. It is for
    the engine to notice that jobs share a prompt, whether they came in one request or not.
    """

    prompt_ids: tuple[int, ...]
    max_new_tokens: int  # 0 only prefills the prompt
    sampling: Sampling = field(default_factory=Sampling)
    end_ids: frozenset[int] = frozenset()
    # A hint for engines that cannot be cancelled. They yield the stop's text for the caller to see.
    stops: tuple[str, ...] = ()
    # The output must begin with these bytes. Tokens that lie wholly inside them are yielded, but
    # are not counted against max_new_tokens or penalised.
    forced_start: bytes = b""
    # None: no scores. Otherwise score each token and this many of the likeliest alternatives.
    logprobs: int | None = None
    score_prompt: bool = False
    score_from: int = 1  # the first prompt token to score; those before it may come from a cache
    owner: str = ""  # what is cached for one owner is never used for another
    affinity: str = ""  # jobs with the same owner and affinity are likely to share a prompt
    is_background: bool = False  # nobody waits for it, so its work may be dropped at any moment
    keeps_cache: bool = False  # a later job is likely to begin with most of this prompt
    counts: Counts | None = None  # to be mixed into the model's probabilities
    made_for: ModelIdentity | None = None  # the model whose ids these are

    @property
    def is_keystroke(self) -> bool:
        """Whether an editor is waiting for it."""
        return self.keeps_cache and not self.is_background

    @property
    def num_cacheable(self) -> int:
        """How many prompt tokens may come from a cache. Scores need logits, which none keeps."""
        return self.score_from - 1 if self.score_prompt else len(self.prompt_ids)

    @property
    def can_resume(self) -> bool:
        """Whether it can be stopped and resumed unchanged, which penalties and a seed prevent."""
        sampling = self.sampling
        is_seeded = sampling.seed is not None and not sampling.is_greedy
        has_penalty = sampling.presence_penalty or sampling.frequency_penalty
        return not (is_seeded or has_penalty or self.score_prompt)


@dataclass(frozen=True, slots=True)
class Score:
    """Log-probabilities before temperature, penalties and bias, but with a job's counts."""

    logprob: float
    alternatives: Mapping[int, float] = field(default_factory=dict)  # by id, likeliest first


@dataclass(frozen=True, slots=True)
class PromptRead:
    """Reports on the prefill, before the first token. An engine need not send it."""

    num_cached: int
    scores: tuple[Score, ...] = ()  # with score_prompt: one for each token from score_from on
    queue_seconds: float = field(default=0.0, compare=False)  # spent waiting for other jobs


@dataclass(frozen=True, slots=True)
class Token:
    data: bytes  # empty for a control token; may end inside a character
    id: int | None = None  # None from a server that streams text
    score: Score | None = None


@dataclass(frozen=True, slots=True)
class Finish:
    """The last event of a job. The end token that caused a "stop" is not yielded."""

    reason: FinishReason


Event = PromptRead | Token | Finish
Generate = Callable[[Job], AsyncGenerator[Event, None]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Abilities:
    """Which of a job's options an engine honours."""

    logprobs: bool = True
    alternatives: bool = True
    score_prompt: bool = True
    score_from: bool = False
    penalties: bool = True
    logit_bias: bool = True
    seed: bool = True
    forced_start: bool = True
    max_top_k: int | None = None
    background_work: bool = False  # it cancels a job at once, and keeps what it prefilled
    # It takes the likeliest spelling of a forced start, and scores its tokens given that text.
    searches_spellings: bool = False
    mixes_counts: bool = False
    can_be_timed: bool = True  # the wait for its first token is the prefill, and no generation


@dataclass(frozen=True, slots=True, kw_only=True)
class Model:
    name: str
    tokenizer: Tokenizer
    context_length: int  # the most tokens in one sequence, prompt and answer together
    abilities: Abilities = field(default_factory=Abilities)
    max_parallel_jobs: int | None = None  # more than this only wait
    engine_name: str = ""
    prefill_speed: float | None = None  # prompt tokens a second, if the engine has measured it
    is_compute_bound: bool = False  # each job slows the others down, as on a CPU
    cache_epoch: int = 0  # rises when the engine has lost all that it had cached

    @property
    def identity(self) -> ModelIdentity:
        return self.name, self.tokenizer.fingerprint

    def check(self, job: Job) -> None:
        """Refuse a job with a bad id or length, which could end the process in native code."""
        if job.made_for not in (None, self.identity):
            raise EngineUnavailable("The model was changed during the request. Send it again")
        for param, ids in ("prompt", job.prompt_ids), ("logit_bias", job.sampling.logit_bias):
            self.tokenizer.check_ids(ids, param=param)
        if not 0 < len(job.prompt_ids) <= self.context_length:
            message = f"prompt: this model takes from 1 to {self.context_length} tokens."
            raise InvalidRequest(message, param="prompt")
        if not 0 < job.score_from <= len(job.prompt_ids):
            raise InvalidRequest("score_from lies outside the prompt.")


class Engine(Protocol):
    async def describe(self) -> Model:
        """Return the model that is served, or raise EngineUnavailable. Every request calls it."""

    async def check_health(self) -> None:
        """Raise EngineUnavailable unless a job could be served now."""

    def generate(self, job: Job) -> AsyncGenerator[Event, None]:
        """Run a job, raising EngineFailure if it fails. Closing the generator cancels the job."""

    async def close(self) -> None: ...

"""OpenAI's completions, which the Copilot extension and most plug-ins speak."""

import re
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Annotated, Any

from pydantic import Field, PlainValidator, model_validator

from copilot_proxy.api.dialects.body import Integer, Json, Strict, Text, read_text
from copilot_proxy.api.dialects.copilot import CopilotExtra
from copilot_proxy.api.dialects.lacking import NEUTRAL_VALUES
from copilot_proxy.api.dialects.markers import read_markers
from copilot_proxy.completion.completion import Completion
from copilot_proxy.completion.request import CompletionRequest, Delta, Editor, Usage
from copilot_proxy.engines.base import Model, Sampling
from copilot_proxy.errors import BodyTooLarge, InvalidRequest

MAX_PROMPTS = 64
MAX_CHOICES = 128  # in a request: prompts times n, or times best_of
MAX_SIZE = 2**23  # characters in all prompts, each with its own copy of the suffix and other files
MAX_STOPS = 64
MAX_STOP_LENGTH = 256
MAX_LOGPROBS = 20
MAX_BIASES = 1024

DEFAULT_MAX_TOKENS, DEFAULT_TEMPERATURE = 16, 1.0
# Several editors send neither, and OpenAI's defaults would give them short, random suggestions.
EDITOR_MAX_TOKENS, EDITOR_TEMPERATURE = 128, 0.0
UNLIMITED = 2**31  # tokens; the context is the real limit


def _is_token_ids(value: object) -> bool:
    return isinstance(value, list) and set(map(type, value)) == {int}


def _prompts(value: object) -> tuple[str | tuple[int, ...], ...]:
    prompts: Any = [value] if isinstance(value, str) or _is_token_ids(value) else value
    if isinstance(prompts, list) and len(prompts) > MAX_PROMPTS:
        raise ValueError(f"A request may hold at most {MAX_PROMPTS} prompts")
    if not isinstance(prompts, list) or not prompts:
        prompts = [None]
    if not all(isinstance(prompt, str) or _is_token_ids(prompt) for prompt in prompts):
        raise ValueError("Input should be a string, a list of token ids, or a list of either")
    return tuple(read_text(p) if isinstance(p, str) else tuple(p) for p in prompts)


def _stops(value: object) -> tuple[str, ...]:
    stops = value if isinstance(value, list) else [value]
    if len(stops) > MAX_STOPS:
        raise ValueError(f"A request may hold at most {MAX_STOPS} stop strings")
    texts = tuple(filter(None, map(read_text, stops)))
    if any(len(text) > MAX_STOP_LENGTH for text in texts):
        raise ValueError(f"A stop string may be at most {MAX_STOP_LENGTH} characters long")
    return texts


def _logit_bias(value: object) -> dict[int, float]:
    if not isinstance(value, dict) or len(value) > MAX_BIASES:
        raise ValueError(f"Input should be an object of at most {MAX_BIASES} token ids")
    if not all(re.fullmatch("[0-9]{1,10}", key) for key in value):
        raise ValueError("Every key should be a token id")
    if not all(type(bias) in (int, float) and -100 <= bias <= 100 for bias in value.values()):
        raise ValueError("Every bias should be a number from -100 to 100")
    return {int(key): float(bias) for key, bias in value.items()}


Prompts = Annotated[
    tuple[str | tuple[int, ...], ...],
    PlainValidator(_prompts, json_schema_input_type=str | list[str] | list[int] | list[list[int]]),
]
Stops = Annotated[tuple[str, ...], PlainValidator(_stops, json_schema_input_type=str | list[str])]
LogitBias = Annotated[
    dict[int, float], PlainValidator(_logit_bias, json_schema_input_type=dict[str, float])
]


class SamplingFields(Strict):
    """The fields that every dialect spells as OpenAI does."""

    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float = Field(1.0, ge=0, le=1)
    top_k: Integer = Field(0, ge=-1, lt=2**31)  # other servers spell "off" as 0 or -1
    stop: Stops = ()
    seed: Integer | None = Field(None, ge=-(2**63), lt=2**64)
    presence_penalty: float = Field(0.0, ge=-2, le=2)
    frequency_penalty: float = Field(0.0, ge=-2, le=2)
    logit_bias: LogitBias = Field(default_factory=dict)
    min_confidence: float | None = Field(None, ge=0, le=1)
    max_tokens: Integer | None = Field(None, ge=0)
    max_completion_tokens: Integer | None = Field(None, ge=0)
    n_predict: Integer | None = None

    @model_validator(mode="before")
    @classmethod
    def _refuse_lacking(cls, fields: object) -> object:
        for name, value in fields.items() if isinstance(fields, dict) else ():
            is_lacking = name in NEUTRAL_VALUES and name not in cls.model_fields
            if is_lacking and value not in (None, NEUTRAL_VALUES[name]):
                raise InvalidRequest(f"{name}: this route lacks it. Leave it out.", param=name)
        return fields

    def token_limit(self, default: int) -> int:
        limits = self.max_tokens, self.max_completion_tokens, self.n_predict
        return min((UNLIMITED if n < 0 else n for n in limits if n is not None), default=default)

    def to_sampling(self, default_temperature: float) -> Sampling:
        return Sampling(
            temperature=default_temperature if self.temperature is None else self.temperature,
            top_k=max(self.top_k, 0),
            top_p=self.top_p,
            presence_penalty=self.presence_penalty,
            frequency_penalty=self.frequency_penalty,
            logit_bias=self.logit_bias,
            seed=None if self.seed is None else self.seed % 2**64,
        )

    def to_editor_request(self, prefix: str, suffix: str, editor: Editor) -> CompletionRequest:
        return CompletionRequest(
            prompts=(prefix,),
            suffix=suffix,
            editor=editor,
            identifies_editor=True,
            min_confidence=self.min_confidence,
            max_tokens=self.token_limit(EDITOR_MAX_TOKENS),
            sampling=self.to_sampling(EDITOR_TEMPERATURE),
            stops=self.stop,
        )


class StreamOptions(Strict):
    include_usage: bool = False


class CompletionBody(SamplingFields):
    """Null means the default. `model` and fields that no server knows are ignored."""

    prompt: Prompts
    suffix: Text | None = None
    n: Integer = Field(1, ge=1, le=MAX_CHOICES)
    best_of: Integer | None = Field(None, ge=1, le=MAX_CHOICES)
    echo: bool = False
    logprobs: Integer | None = Field(None, ge=0, le=MAX_LOGPROBS)
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    raw: bool = False
    replace: bool = False
    extra: CopilotExtra | None = None
    nwo: Text = ""  # Copilot's name for the repository

    def to_request(self) -> CompletionRequest:
        prompts, suffix, editor = self._as_from_editor()
        is_editor = editor is not None
        request = CompletionRequest(
            prompts=prompts,
            suffix=suffix,
            editor=editor,
            raw=self.raw,
            max_tokens=self.token_limit(EDITOR_MAX_TOKENS if is_editor else DEFAULT_MAX_TOKENS),
            sampling=self.to_sampling(EDITOR_TEMPERATURE if is_editor else DEFAULT_TEMPERATURE),
            stops=self.stop,
            num_choices=self.n,
            num_candidates=self._num_candidates(),
            echo=self.echo,
            logprobs=self.logprobs,
            identifies_editor=self.extra is not None,
            may_replace=self.replace,
            min_confidence=self.min_confidence,
        )
        if request.size > MAX_SIZE:
            raise BodyTooLarge(
                "prompt: counted with the suffix and other files for each, the prompts are over "
                f"the limit of {MAX_SIZE} characters. Send fewer at a time.",
                param="prompt",
            )
        return request

    async def reply(self, completion: Completion) -> Json:
        return await whole_reply(completion)

    async def events(self, completion: Completion) -> AsyncGenerator[Json, None]:
        include_usage = self.stream_options.include_usage
        shared = envelope(completion.id, completion.model)
        shared |= {"usage": None} if include_usage else {}
        async with aclosing(completion.deltas()) as deltas:
            async for delta in deltas:
                yield shared | {"choices": [_choice(completion, [delta])]}
        if include_usage:
            yield shared | {"choices": [], "usage": _usage(completion.usage)}

    def _as_from_editor(self) -> tuple[Prompts, str | None, Editor | None]:
        if self.extra is not None:
            return self.prompt, self.suffix, self.extra.to_editor(self.nwo)
        if self.suffix is not None:
            return self.prompt, self.suffix, Editor()
        first, *others = self.prompt
        may_be_marked = isinstance(first, str) and not (others or self.raw or self.echo)
        if may_be_marked and (marked := read_markers(str(first))):
            return (marked.prefix,), marked.suffix, marked.editor
        return self.prompt, None, None

    def _num_candidates(self) -> int:
        count = self.best_of or self.n
        if count < self.n:
            raise InvalidRequest("best_of: it must be at least n.", param="best_of")
        if count > self.n and self.stream:
            raise InvalidRequest(
                "best_of: candidates cannot be ranked in a stream.", param="best_of"
            )
        if count * len(self.prompt) > MAX_CHOICES:
            field = "best_of" if count > self.n else "n"
            message = f"{field}: times the number of prompts, it may be at most {MAX_CHOICES}."
            raise InvalidRequest(message, param=field)
        return count


async def whole_reply(completion: Completion) -> Json:
    parts: dict[int, list[Delta]] = defaultdict(list)
    async with aclosing(completion.deltas()) as deltas:
        async for delta in deltas:
            parts[delta.index].append(delta)
    choices = [_choice(completion, parts[index]) for index in sorted(parts)]
    usage = _usage(completion.usage)
    return envelope(completion.id, completion.model) | {"choices": choices, "usage": usage}


def envelope(completion_id: str, model: Model) -> Json:
    return {
        "id": completion_id,
        "object": "text_completion",
        "created": int(time.time()),
        "model": model.name,
    }


def _choice(completion: Completion, parts: Sequence[Delta]) -> Json:
    last = parts[-1]
    choice: Json = {
        "text": "".join(part.text for part in parts),
        "index": last.index,
        "logprobs": _logprobs(parts) if completion.has_scores else None,
        "finish_reason": last.finish_reason,
    }
    if completion.request.may_replace and last.finish_reason:
        choice["replace_length"] = last.num_replaced
    return choice


def _logprobs(parts: Sequence[Delta]) -> Json:
    tokens = [token for part in parts for token in part.tokens]
    return {
        "tokens": [token.label for token in tokens],
        "token_logprobs": [token.logprob for token in tokens],
        "top_logprobs": [token.alternatives for token in tokens],
        "text_offset": [token.offset for token in tokens],
    }


def _usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.prompt_tokens + usage.completion_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    }

"""Reads from a Triton model's config how the model must be called."""

import enum
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from tritonclient.grpc.model_config_pb2 import DataType
from tritonclient.utils import triton_to_np_dtype

from copilot_proxy.engines.base import Abilities
from copilot_proxy.engines.tokenizers.checkpoint import CODEGEN
from copilot_proxy.engines.triton.connection import Tensors
from copilot_proxy.errors import SetupError

CONTRACT_VERSION = "1"
# What CodeGen, GPT-J and GPT-NeoX were trained on. Stock configs do not always say.
_USUAL_CONTEXT = 2048
_CODEGEN_ROWS = 51200
_CODEGEN_NAME = re.compile(r"\bcodegen2?-\d", re.IGNORECASE)
_CONTRACT = (
    *("input_ids", "input_lengths", "request_output_len"),
    *("runtime_top_k", "runtime_top_p", "temperature"),
    *("output_ids", "sequence_length"),
)


class TritonBackend(enum.Enum):
    OLD_FASTERTRANSFORMER = enum.auto()
    NEW_FASTERTRANSFORMER = enum.auto()
    FAUXPILOT_PYTHON = enum.auto()
    OUR_PYTHON = enum.auto()


# FasterTransformer's log-probabilities are rescaled by temperature and top-k (greedy is always
# 0), and its one penalty is not OpenAI's, so neither is offered.
_SAMPLING_ONLY = Abilities(
    logprobs=False,
    alternatives=False,
    score_prompt=False,
    penalties=False,
    logit_bias=False,
    forced_start=False,
    # A call waits for the one before it, and unless it is streamed, gives all its tokens at once.
    can_be_timed=False,
)
_ABILITIES = {
    TritonBackend.OLD_FASTERTRANSFORMER: replace(
        _SAMPLING_ONLY, max_top_k=64
    ),  # more ends the process
    TritonBackend.NEW_FASTERTRANSFORMER: replace(_SAMPLING_ONLY, max_top_k=1024),  # more is clipped
    TritonBackend.FAUXPILOT_PYTHON: replace(_SAMPLING_ONLY, seed=False),
    TritonBackend.OUR_PYTHON: Abilities(background_work=True),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelProfile:
    name: str  # Triton's name for the model
    title: str  # the checkpoint's, where the config has it
    backend: TritonBackend
    is_decoupled: bool
    input_types: Mapping[str, np.dtype[Any]]
    required_inputs: frozenset[str]
    context_length: int
    num_instances: int
    max_batch_size: int
    max_batch_tokens: int
    vocab_size: int | None
    end_id: int | None
    tokenizer: str | None

    @property
    def abilities(self) -> Abilities:
        abilities = _ABILITIES[self.backend]
        return abilities if "random_seed" in self.input_types else replace(abilities, seed=False)

    def typed(self, values: Mapping[str, ArrayLike]) -> Tensors:
        """Keep the values that the model declares an input for, and cast each to its type."""
        types = self.input_types
        return {name: np.asarray(values[name], types[name]) for name in values if name in types}


def read_profile(config: Any, context_length: int | None) -> ModelProfile:
    """Raises SetupError for a model that cannot be served."""
    parameters = {key: value.string_value for key, value in config.parameters.items()}
    _check_contract(config, parameters)
    longest = _number(parameters, "max_seq_len", least=2)
    if longest and context_length and context_length > longest:
        raise SetupError(f"--context is larger than its max_seq_len of {longest}")
    context_length = context_length or longest or _USUAL_CONTEXT
    backend = _backend(parameters)
    # FasterTransformer's configs keep the checkpoint's name here; a Python model's, its file.
    stem = "" if config.backend == "python" else config.default_model_filename
    title = parameters.get("model_name") or stem or config.name
    vocab_size = _number(parameters, "vocab_size")
    return ModelProfile(
        name=config.name,
        title=title,
        backend=backend,
        is_decoupled=config.model_transaction_policy.decoupled,
        input_types={each.name: _numpy_type(each.data_type) for each in config.input},
        required_inputs=frozenset(each.name for each in config.input if not each.optional),
        context_length=context_length,
        num_instances=max(sum(group.count for group in config.instance_group), 1),
        max_batch_size=config.max_batch_size,
        # Running out of GPU memory aborts FasterTransformer. A batch that holds no more tokens
        # than one full context needs no more memory than the GPU must have anyway.
        max_batch_tokens=_number(parameters, "max_batch_tokens") or context_length,
        vocab_size=vocab_size,
        end_id=_number(parameters, "end_id", least=0),
        tokenizer=_tokenizer(parameters, backend, title, vocab_size),
    )


def _check_contract(config: Any, parameters: Mapping[str, str]) -> None:
    declared = {tensor.name for tensor in (*config.input, *config.output)}
    if missing := [name for name in _CONTRACT if name not in declared]:
        raise SetupError(f"it does not declare the tensors {', '.join(missing)}")
    if config.max_batch_size < 1:
        raise SetupError("its max_batch_size must be 1 or more")
    if parameters.get("contract_version", CONTRACT_VERSION) != CONTRACT_VERSION:
        raise SetupError("it was made by a later copilot-proxy. Upgrade this one")
    if parameters.get("model_type") == "GPT-NeoX" and config.model_transaction_policy.decoupled:
        # Each streamed step adds one to the sequence lengths that the next step reads.
        raise SetupError("FasterTransformer corrupts a streamed GPT-NeoX. Set decoupled to False")


def _backend(parameters: Mapping[str, str]) -> TritonBackend:
    if "contract_version" in parameters:
        return TritonBackend.OUR_PYTHON
    if "use_half" in parameters:
        return TritonBackend.FAUXPILOT_PYTHON
    if "data_type" in parameters:
        return TritonBackend.NEW_FASTERTRANSFORMER
    return TritonBackend.OLD_FASTERTRANSFORMER  # the one with the tightest limits


def _tokenizer(
    parameters: Mapping[str, str], backend: TritonBackend, title: str, vocab_size: int | None
) -> str | None:
    if named := parameters.get("tokenizer"):
        return named
    if backend is TritonBackend.FAUXPILOT_PYTHON:
        hub_id = f"{parameters.get('org_name', 'Salesforce')}/{title}"
        return CODEGEN if hub_id.startswith("Salesforce/codegen-") else hub_id
    is_codegen = vocab_size == _CODEGEN_ROWS or _CODEGEN_NAME.search(title)
    return CODEGEN if is_codegen and parameters.get("model_type") == "GPT-J" else None


def _number(parameters: Mapping[str, str], key: str, *, least: int = 1) -> int | None:
    if key not in parameters:
        return None
    if not parameters[key].strip().isdecimal() or int(parameters[key]) < least:
        raise SetupError(f"its parameter {key} must be a whole number, {least} or more")
    return int(parameters[key])


def _numpy_type(data_type: int) -> np.dtype[Any]:
    scalar: type[np.generic] = triton_to_np_dtype(DataType.Name(data_type).removeprefix("TYPE_"))
    return np.dtype(scalar)

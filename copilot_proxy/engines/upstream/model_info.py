"""Reads what an upstream says about the model that it serves."""

import enum
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from urllib.parse import urlencode

from pydantic import AliasChoices, AliasPath, BaseModel, Field

from copilot_proxy.engines.upstream.connection import Refusal, UpstreamConnection
from copilot_proxy.errors import SetupError


class ServerKind(enum.Enum):
    VLLM = "vLLM"
    TENSORRT = "TensorRT-LLM"
    LLAMA = "llama-server"
    OTHER = "an OpenAI-compatible server"


_KINDS = {"vllm": ServerKind.VLLM, "tensorrt_llm": ServerKind.TENSORRT}


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelInfo:
    kind: ServerKind
    id: str  # the server's name for the model
    title: str
    source: str  # where the server loaded it from
    context_length: int | None
    vocab_size: int | None
    num_slots: int | None = None


class _Listed(BaseModel):
    id: str
    owned_by: str | None = None
    root: str | None = None
    parent: str | None = None  # an adapter has one
    context_length: int | None = Field(
        None, validation_alias=AliasChoices("max_model_len", "context_length")
    )
    vocab_size: int | None = Field(None, validation_alias=AliasPath("meta", "n_vocab"))
    num_parameters: int | None = Field(None, validation_alias=AliasPath("meta", "n_params"))


class _Listing(BaseModel):
    data: list[_Listed]


class _LlamaProperties(BaseModel):
    slot_context: int = Field(validation_alias=AliasPath("default_generation_settings", "n_ctx"))
    total_slots: int
    path: str = Field("", validation_alias="model_path")


async def read_model_info(connection: UpstreamConnection, name: str | None) -> ModelInfo:
    """Describe the named model, or the only one. Raise SetupError if there is no such model."""
    models = (await connection.ask("/v1/models", _Listing)).data
    listed = _choose(models, name)
    base = next((model for model in models if model.id == listed.parent), listed)
    info = ModelInfo(
        kind=_KINDS.get(listed.owned_by or "", ServerKind.OTHER),
        id=listed.id,
        title=listed.id,
        source=base.root or base.id,
        context_length=base.context_length,
        vocab_size=listed.vocab_size,
    )
    if listed.owned_by != "llamacpp":
        return info
    query = urlencode({"model": info.id})
    try:
        properties = await connection.ask(f"/props?{query}", _LlamaProperties)
    except Refusal:
        return info  # a gateway lets only OpenAI's routes through
    title = PurePosixPath(info.id).name.removesuffix(".gguf")
    if title == "model" and listed.num_parameters:
        title += f"-{listed.num_parameters / 1e6:.0f}M"  # every converted file has that name
    return replace(
        info,
        kind=ServerKind.LLAMA,
        title=title,
        source=properties.path or info.id,
        context_length=properties.slot_context,
        num_slots=properties.total_slots,
    )


def _choose(models: list[_Listed], name: str | None) -> _Listed:
    listing = ", ".join(model.id for model in models) or "none"
    if name is not None:
        if named := [model for model in models if model.id == name]:
            return named[0]
        raise SetupError(f"it has no model named {name}. It has: {listing}")
    # vLLM lists a model once for each of its names.
    bases = [model for model in models if model.parent is None]
    if len({model.root or model.id for model in bases}) != 1:
        raise SetupError(f"it needs one model, or --model to pick one. It has: {listing}")
    return bases[0]

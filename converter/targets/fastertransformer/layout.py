"""The weight files that FasterTransformer opens, for writing them and for checking them."""

import configparser
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from converter.errors import ConversionError
from converter.targets.pbtxt import read_parameters

MODEL_NAME = "fastertransformer"
CONFIG_NAME = f"{MODEL_NAME}/config.pbtxt"

Cut = Literal["rows", "columns", "sum"] | None


@dataclass(frozen=True, slots=True, kw_only=True)
class ShardLayout:
    """Everything that decides the names and sizes of the files."""

    is_neox: bool
    parallel_residual: bool
    layers: int
    hidden: int
    inner: int
    vocabulary: int
    ranks: int
    file_dtype: str


@dataclass(frozen=True, slots=True)
class Shard:
    """A raw array with no header, made of one rank's share of the weights named in `sources`."""

    name: str
    sources: tuple[str, ...]
    size: int
    rank: int
    cut: Cut  # how the ranks share [out, in] weights; with "sum", each holds an equal part


def shards(layout: ShardLayout) -> list[Shard]:
    item_size = 4 if layout.file_dtype == "fp32" else 2
    found: list[Shard] = []

    def add(name: str, sources: list[str], *shape: int, cut: Cut = None) -> None:
        size = math.prod(shape) * item_size
        if cut in ("rows", "columns"):
            found.extend(
                Shard(f"model.{name}.{rank}.bin", tuple(sources), size // layout.ranks, rank, cut)
                for rank in range(layout.ranks)
            )
        else:
            found.append(Shard(f"model.{name}.bin", tuple(sources), size, 0, cut))

    def add_norm(name: str, source: str) -> None:
        add(f"{name}.weight", [f"{source}.weight"], layout.hidden)
        add(f"{name}.bias", [f"{source}.bias"], layout.hidden)

    hidden, inner = layout.hidden, layout.inner
    add("wte", ["token_embd.weight"], layout.vocabulary, hidden)
    add_norm("final_layernorm", "output_norm")
    add("lm_head.weight", ["output.weight"], layout.vocabulary, hidden)
    if not layout.is_neox:
        add("lm_head.bias", ["output.bias"], layout.vocabulary)

    for number in range(layout.layers):
        layer, block = f"layers.{number}", f"blk.{number}"
        attention, mlp = f"{layer}.attention", f"{layer}.mlp"
        qkv = [f"{block}.attn_{part}" for part in "qkv"]
        up, down, output = f"{block}.ffn_up", f"{block}.ffn_down", f"{block}.attn_output"

        add_norm(f"{layer}.input_layernorm", f"{block}.attn_norm")
        qkv_weights = [f"{part}.weight" for part in qkv]
        add(f"{attention}.query_key_value.weight", qkv_weights, hidden, 3, hidden, cut="rows")
        add(f"{attention}.dense.weight", [f"{output}.weight"], hidden, hidden, cut="columns")
        add(f"{mlp}.dense_h_to_4h.weight", [f"{up}.weight"], hidden, inner, cut="rows")
        add(f"{mlp}.dense_h_to_4h.bias", [f"{up}.bias"], inner, cut="rows")
        add(f"{mlp}.dense_4h_to_h.weight", [f"{down}.weight"], inner, hidden, cut="columns")

        if layout.is_neox:
            add_norm(f"{layer}.post_attention_layernorm", f"{block}.ffn_norm")
            qkv_biases = [f"{part}.bias" for part in qkv]
            add(f"{attention}.query_key_value.bias", qkv_biases, 3, hidden, cut="rows")
        if layout.is_neox and layout.parallel_residual:
            # Every rank adds this before the all-reduce, where GPT-J adds its bias once, after.
            add(f"{mlp}.attention.bias.sum", [f"{output}.bias", f"{down}.bias"], hidden, cut="sum")
        else:
            add(f"{mlp}.dense_4h_to_h.bias", [f"{down}.bias"], hidden)
        if layout.is_neox and not layout.parallel_residual:
            add(f"{attention}.dense.bias", [f"{output}.bias"], hidden)
    return found


def expected_sizes(repository: Path) -> dict[str, int]:
    """Work out from its config which files a repository with no manifest must have."""
    config = repository / CONFIG_NAME
    parameters = read_parameters(config)
    ranks = _number(parameters, "tensor_para_size", config)
    # The configured path is the container's; what follows the model's name is ours too.
    path = parameters.get("model_checkpoint_path", "").rstrip("/")
    _, found, inside = path.rpartition(f"/{MODEL_NAME}/")
    folder = f"{MODEL_NAME}/{inside if found else f'1/{ranks}-gpu'}"
    is_neox = parameters.get("model_type") == "GPT-NeoX"

    if "is_half" in parameters:
        values, layers_key = parameters | {"weight_data_type": "fp32"}, "decoder_layers"
    else:
        config = repository / folder / "config.ini"
        values, layers_key = _ini_section(config, "gptneox" if is_neox else "gptj"), "num_layer"
    layout = ShardLayout(
        is_neox=is_neox,
        parallel_residual=values.get("use_gptj_residual") != "0",
        layers=_number(values, layers_key, config),
        hidden=_number(values, "head_num", config) * _number(values, "size_per_head", config),
        inner=_number(values, "inter_size", config),
        vocabulary=_number(values, "vocab_size", config),
        ranks=ranks,
        file_dtype=values.get("weight_data_type", "fp32"),
    )
    return {f"{folder}/{shard.name}": shard.size for shard in shards(layout)}


def _ini_section(path: Path, section: str) -> dict[str, str]:
    if not path.is_file():
        raise ConversionError(f"{path} is missing")
    ini = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=";")
    try:
        ini.read_string(path.read_text(encoding="utf-8-sig", errors="replace"))
        return dict(ini[section])
    except (configparser.Error, KeyError):
        raise ConversionError(f"{path} has no [{section}] section for this backend") from None


def _number(values: dict[str, str], key: str, path: Path) -> int:
    text = values.get(key, "").strip()
    if not text.isdecimal() or int(text) == 0:
        raise ConversionError(f"{path} has no valid {key}")
    return int(text)

"""Writes a model as one GGUF file for llama.cpp.

llama.cpp has no CodeGen or GPT-J, but its `phi2` computes the same block once the rotary
dimensions are reordered and the attention has biases of zero.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import gguf
import numpy as np

from converter.architectures.base import Spec, Weight, Weights
from converter.checkpoint.tensor import Array
from converter.checkpoint.tokenizer import TokenizerFiles
from converter.output import Block, OutputFile
from converter.targets.encoding import GGML_TYPES, QUANT_BLOCK, encode, encoded_size
from converter.targets.gguf_vocabulary import add_vocabulary

GGUF_NAME = "model.gguf"

_LLAMA_CPP_NAMES = {"codegen": "phi2", "gptj": "phi2", "gpt_neox": "gptneox", "llama": "llama"}
_FILE_TYPES = {
    "fp32": gguf.LlamaFileType.ALL_F32,
    "fp16": gguf.LlamaFileType.MOSTLY_F16,
    "q8_0": gguf.LlamaFileType.MOSTLY_Q8_0,
    "q4_0": gguf.LlamaFileType.MOSTLY_Q4_0,
}


@dataclass(frozen=True, slots=True)
class _Tensor:
    parts: list[Weight]  # stacked along the first axis
    dtype: str

    @property
    def shape(self) -> tuple[int, ...]:
        return (sum(part.shape[0] for part in self.parts), *self.parts[0].shape[1:])

    @property
    def size(self) -> int:
        return encoded_size(self.shape, self.dtype)


def describe(name: str, spec: Spec, tokenizer: TokenizerFiles, dtype: str) -> gguf.GGUFWriter:
    """Build the metadata, which needs no weights and so can fail before they are downloaded."""
    writer = gguf.GGUFWriter(None, _LLAMA_CPP_NAMES[spec.architecture])
    writer.add_name(name)
    writer.add_file_type(_FILE_TYPES[dtype])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_context_length(spec.context)
    writer.add_block_count(spec.layers)
    writer.add_embedding_length(spec.hidden)
    writer.add_feed_forward_length(spec.inner)
    writer.add_head_count(spec.heads)
    writer.add_head_count_kv(spec.kv_heads)
    writer.add_rope_dimension_count(spec.rotary)
    writer.add_rope_freq_base(spec.rotary_base)
    if writer.arch == "llama":
        writer.add_layer_norm_rms_eps(spec.norm_epsilon)
    else:
        writer.add_layer_norm_eps(spec.norm_epsilon)
    if writer.arch == "gptneox":
        writer.add_parallel_residual(spec.parallel_residual)
    add_vocabulary(writer, tokenizer, spec.vocabulary)
    return writer


def plan(writer: gguf.GGUFWriter, spec: Spec, weights: Weights, dtype: str) -> OutputFile:
    layout = _layout(writer.arch, spec, weights)
    head = "output.weight" if "output.weight" in layout else "token_embd.weight"
    tensors = {
        name: _Tensor(parts, _storage_type(parts[0].shape, dtype, is_head=name == head))
        for name, parts in layout.items()
    }
    header = _header(writer, tensors)

    def blocks() -> Iterator[Block]:
        yield header + _padding(len(header))
        for tensor in tensors.values():
            for part in tensor.parts:
                yield from encode(part.load(), tensor.dtype, part.origin)
            yield _padding(tensor.size)

    sizes = [len(header), *(tensor.size for tensor in tensors.values())]
    return OutputFile(GGUF_NAME, sum(size + len(_padding(size)) for size in sizes), blocks)


def _layout(arch: str, spec: Spec, weights: Weights) -> dict[str, list[Weight]]:
    layout = {name: [weight] for name, weight in weights.items()}
    if arch == "llama" and weights["output.weight"].load == weights["token_embd.weight"].load:
        del layout["output.weight"]
    for block in (f"blk.{layer}" for layer in range(spec.layers)):
        if arch != "gptneox":
            for name in (f"{block}.attn_q.weight", f"{block}.attn_k.weight"):
                layout[name] = [_reorder_rotary(weights[name], spec, to_halves=arch == "phi2")]
        if arch == "phi2":
            for part in ("q", "k", "v", "output"):
                layout[f"{block}.attn_{part}.bias"] = [_zeros(spec.hidden)]
        if arch != "llama":
            for kind in ("weight", "bias"):
                parts = [layout.pop(f"{block}.attn_{part}.{kind}")[0] for part in "qkv"]
                layout[f"{block}.attn_qkv.{kind}"] = parts
    return layout


def _reorder_rotary(weight: Weight, spec: Spec, *, to_halves: bool) -> Weight:
    """Rotary pairs are either neighbours, (0, 1), or half a rotation apart, (0, rotary / 2)."""
    evens_then_odds = np.r_[0 : spec.rotary : 2, 1 : spec.rotary : 2]
    rotated = evens_then_odds if to_halves else evens_then_odds.argsort()
    within_head = np.r_[rotated, spec.rotary : spec.head_size]

    def load() -> Array:
        rows = np.arange(weight.shape[0]).reshape(-1, spec.head_size)[:, within_head]
        return weight.load()[rows.ravel()]

    return replace(weight, load=load)


def _zeros(size: int) -> Weight:
    return Weight("zeros", (size,), lambda: np.zeros(size, np.float32))


def _storage_type(shape: tuple[int, ...], dtype: str, *, is_head: bool) -> str:
    if len(shape) == 1:
        return "fp32"
    if dtype != "fp32" and shape[-1] % QUANT_BLOCK:
        return "fp16"
    # Error in the head goes straight into the logits, so llama.cpp's quantiser spares it too.
    return "q8_0" if is_head and dtype == "q4_0" else dtype


def _header(writer: gguf.GGUFWriter, tensors: dict[str, _Tensor]) -> bytes:
    for name, tensor in tensors.items():
        ggml_type = GGML_TYPES[tensor.dtype]
        writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), tensor.size, ggml_type)
    with tempfile.TemporaryDirectory() as folder:  # GGUFWriter writes only to a path
        path = Path(folder, GGUF_NAME)
        writer.write_header_to_file(path)
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        writer.close()
        return path.read_bytes()


def _padding(size: int) -> bytes:
    return bytes(-size % gguf.GGUF_DEFAULT_ALIGNMENT)

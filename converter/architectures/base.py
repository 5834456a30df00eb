"""The one description of a model that every architecture reads into and every target writes.

Weights take llama.cpp's names and Hugging Face's orientation, [out, in], with q, k and v apart.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from converter.checkpoint.tensor import Array, StoredTensor
from converter.errors import ConversionError, name_some

_FLOAT_TYPES = ("float16", "bfloat16", "float32", "float64")


@dataclass(frozen=True, slots=True, kw_only=True)
class Spec:
    architecture: str
    layers: int
    hidden: int
    inner: int
    heads: int
    kv_heads: int
    vocabulary: int
    context: int
    rotary: int  # how many of each head's dimensions are rotated
    rotary_base: float = 10_000
    norm_epsilon: float
    activation: str
    parallel_residual: bool = True
    tied_head: bool = False
    interleave: int | None = None  # CodeGen only: the number of groups in its qkv matrix

    def __post_init__(self) -> None:
        if self.hidden % self.heads or self.heads % self.kv_heads:
            raise ConversionError(f"config.json's {self.heads} heads do not fit its other sizes")
        if self.rotary % 2 or not 0 < self.rotary <= self.head_size:
            raise ConversionError(
                f"config.json rotates {self.rotary} dimensions of heads of size {self.head_size}"
            )

    @property
    def head_size(self) -> int:
        return self.hidden // self.heads


@dataclass(frozen=True, slots=True)
class Weight:
    origin: str  # the checkpoint's name for it, for messages
    shape: tuple[int, ...]
    load: Callable[[], Array]


Weights = Mapping[str, Weight]


@dataclass(frozen=True, slots=True)
class Rule:
    """A tensor of the checkpoint and the weight that it becomes. `{}` is a layer's number."""

    origin: str
    name: str
    shape: tuple[int, ...]
    third: Callable[[Array], Array] | None = None  # picks q, k or v out of a fused tensor


@dataclass(frozen=True, slots=True)
class Architecture:
    read_spec: Callable[[dict[str, Any]], Spec]
    rules: Callable[[Spec], list[Rule]]
    buffers: str  # a pattern for tensors that older checkpoints store, though they are no weights
    aliases: Mapping[str, str] = field(default_factory=dict)  # other names that a tensor may have

    def match(self, spec: Spec, tensors: Mapping[str, StoredTensor]) -> Weights:
        """Map tensors to weights. Every rule must find its tensor, and every tensor its rule."""
        if spec.layers > len(tensors):
            raise ConversionError(f"{len(tensors)} tensors are too few for {spec.layers} layers")
        expected = [
            (rule.origin.format(layer), rule.name.format(layer), rule)
            for rule in self.rules(spec)
            for layer in range(spec.layers if "{}" in rule.name else 1)
        ]
        aliases = {old: new for old, new in self.aliases.items() if new not in tensors}
        tensors = {aliases.get(name, name): tensor for name, tensor in tensors.items()}
        if spec.tied_head:
            tensors = _with_tied_head(tensors, {name: origin for origin, name, _ in expected})
        origins = dict.fromkeys(origin for origin, _, _ in expected)
        unknown = [n for n in tensors if n not in origins and not re.fullmatch(self.buffers, n)]
        if unknown:
            raise ConversionError(f"unknown tensor for {spec.architecture}: {name_some(unknown)}")
        if missing := [origin for origin in origins if origin not in tensors]:
            raise ConversionError(f"missing tensor: {name_some(missing)}")
        return {name: _weight(origin, tensors[origin], rule) for origin, name, rule in expected}


def fused_rules(
    origin: str, kind: str, shape: tuple[int, ...], order: str, groups: int
) -> list[Rule]:
    """Split a tensor in which the rows of q, k and v alternate, in `groups` groups of three."""

    def third(index: int, fused: Array) -> Array:
        return fused.reshape(groups, 3, -1, *shape[1:])[:, index].reshape(-1, *shape[1:])

    return [
        Rule(origin, f"blk.{{}}.attn_{part}.{kind}", shape, partial(third, index))
        for index, part in enumerate(order)
    ]


def with_bias(origin: str, name: str, shape: tuple[int, ...]) -> list[Rule]:
    return [
        Rule(f"{origin}.weight", f"{name}.weight", shape),
        Rule(f"{origin}.bias", f"{name}.bias", shape[:1]),
    ]


def _with_tied_head(
    tensors: Mapping[str, StoredTensor], origins: dict[str, str]
) -> Mapping[str, StoredTensor]:
    """A tied checkpoint may store the shared matrix under either of its names."""
    pair = (origins["token_embd.weight"], origins["output.weight"])
    stored = [tensors[name] for name in pair if name in tensors]
    return {**dict.fromkeys(pair, stored[0]), **tensors} if stored else tensors


def _weight(origin: str, tensor: StoredTensor, rule: Rule) -> Weight:
    if tensor.shape != rule.shape:
        raise ConversionError(
            f"tensor {origin} has shape {list(tensor.shape)}, "
            f"but config.json implies {list(rule.shape)}"
        )
    if tensor.dtype.name not in _FLOAT_TYPES:
        raise ConversionError(f"tensor {origin} is {tensor.dtype}: convert unquantised weights")
    if third := rule.third:
        return Weight(origin, (rule.shape[0] // 3, *rule.shape[1:]), lambda: third(tensor.load()))
    return Weight(origin, rule.shape, tensor.load)

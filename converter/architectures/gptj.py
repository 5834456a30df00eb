"""GPT-J, and CodeGen and CodeGen2, which differ from it only in how they store q, k and v."""

from dataclasses import replace
from typing import Any

from pydantic import BaseModel, PositiveFloat, PositiveInt

from converter.architectures.base import Architecture, Rule, Spec, fused_rules, with_bias
from converter.architectures.config import Gelu

# The interleave factor is the number of TPU cores that a model was trained on. No config states
# it, so a release is known by its (layers, hidden size), which a fine-tune keeps.
_RELEASED_INTERLEAVE = {
    (20, 1024): 4,  # CodeGen-350M
    (32, 2560): 4,  # CodeGen-2B
    (33, 4096): 4,  # CodeGen-6B
    (34, 6144): 4,  # CodeGen-16B and CodeGen2-16B
    (16, 2048): 8,  # CodeGen2-1B
    (16, 4096): 8,  # CodeGen2-3.7B
    (32, 4096): 4,  # CodeGen2-7B
}
_BUFFERS = r"transformer\.h\.\d+\.attn\.(causal_mask|bias|masked_bias|embed_positions)"


class _GptjConfig(BaseModel):
    n_embd: PositiveInt
    n_layer: PositiveInt
    n_head: PositiveInt
    n_inner: PositiveInt | None = None
    n_positions: PositiveInt = 2048
    vocab_size: PositiveInt
    rotary_dim: PositiveInt = 64
    layer_norm_epsilon: PositiveFloat = 1e-5
    activation_function: Gelu = "gelu_new"
    tie_word_embeddings: bool = False


def _read_gptj_spec(fields: dict[str, Any]) -> Spec:
    config = _GptjConfig.model_validate(fields)
    return Spec(
        architecture="gptj",
        layers=config.n_layer,
        hidden=config.n_embd,
        inner=config.n_inner or 4 * config.n_embd,
        heads=config.n_head,
        kv_heads=config.n_head,
        vocabulary=config.vocab_size,
        context=config.n_positions,
        rotary=config.rotary_dim,
        norm_epsilon=config.layer_norm_epsilon,
        activation=config.activation_function,
        tied_head=config.tie_word_embeddings,
    )


def _read_codegen_spec(fields: dict[str, Any]) -> Spec:
    spec = _read_gptj_spec(fields)
    # Only the configs of the two 8-core releases have `head_dim`, so it marks their pruned kin.
    fallback = 8 if fields.get("head_dim") else 4
    interleave = _RELEASED_INTERLEAVE.get((spec.layers, spec.hidden), fallback)
    return replace(spec, architecture="codegen", interleave=interleave)


def _rules(spec: Spec) -> list[Rule]:
    hidden, inner, layer = spec.hidden, spec.inner, "transformer.h.{}"
    if spec.interleave:
        fused = f"{layer}.attn.qkv_proj.weight"
        qkv = fused_rules(fused, "weight", (3 * hidden, hidden), "qvk", spec.interleave)
    else:
        origin, shape = f"{layer}.attn", (hidden, hidden)
        qkv = [Rule(f"{origin}.{p}_proj.weight", f"blk.{{}}.attn_{p}.weight", shape) for p in "qkv"]
    return [
        Rule("transformer.wte.weight", "token_embd.weight", (spec.vocabulary, hidden)),
        *with_bias(f"{layer}.ln_1", "blk.{}.attn_norm", (hidden,)),
        *qkv,
        Rule(f"{layer}.attn.out_proj.weight", "blk.{}.attn_output.weight", (hidden, hidden)),
        *with_bias(f"{layer}.mlp.fc_in", "blk.{}.ffn_up", (inner, hidden)),
        *with_bias(f"{layer}.mlp.fc_out", "blk.{}.ffn_down", (hidden, inner)),
        *with_bias("transformer.ln_f", "output_norm", (hidden,)),
        *with_bias("lm_head", "output", (spec.vocabulary, hidden)),
    ]


GPTJ = Architecture(_read_gptj_spec, _rules, _BUFFERS)
CODEGEN = Architecture(_read_codegen_spec, _rules, _BUFFERS)

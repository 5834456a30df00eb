"""GPT-NeoX and Pythia."""

from typing import Any, Literal

from pydantic import PositiveFloat

from converter.architectures.base import Architecture, Rule, Spec, fused_rules, with_bias
from converter.architectures.config import DecoderConfig, Gelu

_BUFFERS = r"gpt_neox\.(layers\.\d+\.attention\.)?(bias|masked_bias|rotary_emb\.inv_freq)"


class _NeoxConfig(DecoderConfig):
    rotary_pct: PositiveFloat = 0.25
    rotary_emb_base: PositiveFloat = 10_000
    layer_norm_eps: PositiveFloat = 1e-5
    hidden_act: Gelu = "gelu"
    use_parallel_residual: bool = True
    attention_bias: Literal[True] = True


def _read_spec(fields: dict[str, Any]) -> Spec:
    config = _NeoxConfig.model_validate(fields)
    head_size = config.hidden_size // config.num_attention_heads
    return Spec(
        architecture="gpt_neox",
        layers=config.num_hidden_layers,
        hidden=config.hidden_size,
        inner=config.intermediate_size,
        heads=config.num_attention_heads,
        kv_heads=config.num_attention_heads,
        vocabulary=config.vocab_size,
        context=config.max_position_embeddings,
        rotary=int(head_size * (config.rope.partial_rotary_factor or config.rotary_pct)),
        rotary_base=config.rope.rope_theta or config.rotary_emb_base,
        norm_epsilon=config.layer_norm_eps,
        activation=config.hidden_act,
        parallel_residual=config.use_parallel_residual,
        tied_head=config.tie_word_embeddings,
    )


def _rules(spec: Spec) -> list[Rule]:
    hidden, inner, layer = spec.hidden, spec.inner, "gpt_neox.layers.{}"
    fused = f"{layer}.attention.query_key_value"
    return [
        Rule("gpt_neox.embed_in.weight", "token_embd.weight", (spec.vocabulary, hidden)),
        *with_bias(f"{layer}.input_layernorm", "blk.{}.attn_norm", (hidden,)),
        *fused_rules(f"{fused}.weight", "weight", (3 * hidden, hidden), "qkv", spec.heads),
        *fused_rules(f"{fused}.bias", "bias", (3 * hidden,), "qkv", spec.heads),
        *with_bias(f"{layer}.attention.dense", "blk.{}.attn_output", (hidden, hidden)),
        *with_bias(f"{layer}.post_attention_layernorm", "blk.{}.ffn_norm", (hidden,)),
        *with_bias(f"{layer}.mlp.dense_h_to_4h", "blk.{}.ffn_up", (inner, hidden)),
        *with_bias(f"{layer}.mlp.dense_4h_to_h", "blk.{}.ffn_down", (hidden, inner)),
        *with_bias("gpt_neox.final_layer_norm", "output_norm", (hidden,)),
        Rule("embed_out.weight", "output.weight", (spec.vocabulary, hidden)),
    ]


GPT_NEOX = Architecture(_read_spec, _rules, _BUFFERS, {"lm_head.weight": "embed_out.weight"})

"""Plain Llama, as SmolLM2 uses it."""

from typing import Any, Literal

from pydantic import PositiveFloat, PositiveInt

from converter.architectures.base import Architecture, Rule, Spec
from converter.architectures.config import DecoderConfig
from converter.errors import ConversionError


class _LlamaConfig(DecoderConfig):
    num_key_value_heads: PositiveInt | None = None
    head_dim: PositiveInt | None = None
    rms_norm_eps: PositiveFloat = 1e-6
    rope_theta: PositiveFloat = 10_000
    hidden_act: Literal["silu"] = "silu"
    attention_bias: Literal[False] = False
    mlp_bias: Literal[False] = False
    rope_interleaved: Literal[False] = False


def _read_spec(fields: dict[str, Any]) -> Spec:
    config = _LlamaConfig.model_validate(fields)
    head_size = config.hidden_size // config.num_attention_heads
    if config.head_dim not in (None, head_size):
        raise ConversionError(f"config.json's head_dim is not hidden_size / heads = {head_size}")
    return Spec(
        architecture="llama",
        layers=config.num_hidden_layers,
        hidden=config.hidden_size,
        inner=config.intermediate_size,
        heads=config.num_attention_heads,
        kv_heads=config.num_key_value_heads or config.num_attention_heads,
        vocabulary=config.vocab_size,
        context=config.max_position_embeddings,
        rotary=head_size,
        rotary_base=config.rope.rope_theta or config.rope_theta,
        norm_epsilon=config.rms_norm_eps,
        activation=config.hidden_act,
        parallel_residual=False,
        tied_head=config.tie_word_embeddings,
    )


def _rules(spec: Spec) -> list[Rule]:
    hidden, inner, kv = spec.hidden, spec.inner, spec.kv_heads * spec.head_size
    rows = [
        ("model.embed_tokens", "token_embd", (spec.vocabulary, hidden)),
        ("model.layers.{}.input_layernorm", "blk.{}.attn_norm", (hidden,)),
        ("model.layers.{}.self_attn.q_proj", "blk.{}.attn_q", (hidden, hidden)),
        ("model.layers.{}.self_attn.k_proj", "blk.{}.attn_k", (kv, hidden)),
        ("model.layers.{}.self_attn.v_proj", "blk.{}.attn_v", (kv, hidden)),
        ("model.layers.{}.self_attn.o_proj", "blk.{}.attn_output", (hidden, hidden)),
        ("model.layers.{}.post_attention_layernorm", "blk.{}.ffn_norm", (hidden,)),
        ("model.layers.{}.mlp.gate_proj", "blk.{}.ffn_gate", (inner, hidden)),
        ("model.layers.{}.mlp.up_proj", "blk.{}.ffn_up", (inner, hidden)),
        ("model.layers.{}.mlp.down_proj", "blk.{}.ffn_down", (hidden, inner)),
        ("model.norm", "output_norm", (hidden,)),
        ("lm_head", "output", (spec.vocabulary, hidden)),
    ]
    return [Rule(f"{origin}.weight", f"{name}.weight", shape) for origin, name, shape in rows]


LLAMA = Architecture(_read_spec, _rules, buffers=r".*\.rotary_emb\.inv_freq")

"""Tiny random models, one for each kind of cache that llama.cpp keeps."""

import gguf
import numpy as np

WIDTH, NUM_HEADS, WINDOW = 64, 2, 24
_SQUARE, _ROW, _HEAD = (WIDTH, WIDTH), (WIDTH,), (WIDTH // NUM_HEADS,)
_FEED_FORWARD = {"ffn_norm": _ROW} | {f"ffn_{part}": _SQUARE for part in ("gate", "up", "down")}
_ATTENTION = _FEED_FORWARD | {f"attn_{part}": _SQUARE for part in ("q", "k", "v", "output")}
_NORMED_ATTENTION = _ATTENTION | {"attn_q_norm": _HEAD, "attn_k_norm": _HEAD}
_GEMMA = _NORMED_ATTENTION | {"post_attention_norm": _ROW, "post_ffw_norm": _ROW}
_CONVOLUTION = _FEED_FORWARD | {
    "shortconv.conv": (WIDTH, 3),
    "shortconv.in_proj": (3 * WIDTH, WIDTH),
    "shortconv.out_proj": _SQUARE,
}
_INNER, _STATE, _RANK = 2 * WIDTH, 16, 4
_MAMBA = {
    "ssm_in": (2 * _INNER, WIDTH),
    "ssm_conv1d": (_INNER, 4),
    "ssm_conv1d.bias": (_INNER,),
    "ssm_x": (_RANK + 2 * _STATE, _INNER),
    "ssm_dt": (_INNER, _RANK),
    "ssm_dt.bias": (_INNER,),
    "ssm_a": (_INNER, _STATE),
    "ssm_d": (_INNER,),
    "ssm_out": (WIDTH, _INNER),
}
_SSM = {"conv_kernel": 4, "inner_size": _INNER, "state_size": _STATE, "time_step_rank": _RANK}
_SLIDING = {"attention.sliding_window": WINDOW}
_HYBRID = {"shortconv.l_cache": 3, "attention.head_count_kv": [0, NUM_HEADS]}

# By kind: llama.cpp's architecture, its own settings, and each layer's tensors.
ARCHITECTURES = {
    "plain": ("llama", {}, [_ATTENTION] * 2),
    "sliding": ("gemma3", _SLIDING, [_GEMMA] * 2),
    "recurrent": ("mamba", {f"ssm.{key}": value for key, value in _SSM.items()}, [_MAMBA] * 2),
    "hybrid": ("lfm2", _HYBRID, [_CONVOLUTION, _NORMED_ATTENTION]),
    "hybrid and sliding": ("lfm2", _HYBRID | _SLIDING, [_CONVOLUTION, _NORMED_ATTENTION]),
}


def write_model(path, kind, *, words=(), **token_ids):
    """Its vocabulary is Llama's three control tokens, the bytes, and the words as plain text."""
    architecture, settings, layers = ARCHITECTURES[kind]
    writer = gguf.GGUFWriter(path, architecture)
    shape = {"context_length": 2048, "block_count": len(layers), "attention.head_count": NUM_HEADS}
    shape |= {"embedding_length": WIDTH, "feed_forward_length": WIDTH}
    for key, value in (shape | settings).items():
        add = writer.add_array if isinstance(value, list) else writer.add_uint32
        add(f"{architecture}.{key}", value)
    writer.add_layer_norm_rms_eps(1e-6)

    types = gguf.TokenType
    tokens = {"<unk>": types.UNKNOWN, "<s>": types.CONTROL, "</s>": types.CONTROL}
    tokens |= {f"<0x{byte:02X}>": types.BYTE for byte in range(256)}
    tokens |= dict.fromkeys(["▁", *words], types.NORMAL)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(tokens))
    writer.add_token_types(list(map(int, tokens.values())))
    for name, word in token_ids.items():
        writer.add_uint32(f"tokenizer.ggml.{name}", list(tokens).index(word))

    last_norm = "token_embd_norm" if architecture == "lfm2" else "output_norm"
    sizes = {"token_embd": (len(tokens), WIDTH), last_norm: _ROW}
    for number, layer in enumerate(layers):
        sizes |= {f"blk.{number}.{n}": size for n, size in (layer | {"attn_norm": _ROW}).items()}
    chance = np.random.default_rng(0)
    for name, size in sizes.items():
        suffix = "" if name.endswith(("ssm_a", "ssm_d", ".bias")) else ".weight"
        writer.add_tensor(name + suffix, _values(name, size, chance).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _values(name, size, chance):
    if name.endswith("norm"):
        return np.ones(size)
    if name.endswith("ssm_a"):
        return -chance.uniform(0.01, 0.2, size)  # the state must fade, and slowly
    return chance.standard_normal(size) / size[-1] ** 0.5

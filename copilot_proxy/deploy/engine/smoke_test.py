"""Has the installed llama.cpp run a model whose logits are known. Run it as a child process.

A library that does not match its bindings or this CPU crashes, or computes nonsense.
"""

import sys
import tempfile
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

from copilot_proxy.engines.embedded.llama import LlamaContext, LlamaModel, Span

_TOKENS = [b"<unk>", b"<s>", b"</s>", *(b"<0x%02X>" % byte for byte in range(256))]
_WIDTH = 64
# A prompt this long and a single token take different kernels.
_PROMPT_IDS = range(3, 67)
_TOLERANCE = 1.0  # rounding to Q8_0 moves a logit by up to 0.2, and they spread over 50


def largest_error(folder: Path) -> float:
    embedding, head = np.random.default_rng(0).standard_normal((2, len(_TOKENS), _WIDTH), "f")
    head = _write_model(folder / "model.gguf", embedding, head)
    model = LlamaModel(folder / "model.gguf", use_gpu=True)
    context = LlamaContext(model, context_length=256, num_slots=1, batch_size=64, num_threads=2)
    [prompt_rows] = context.decode([Span(0, 0, _PROMPT_IDS, len(_PROMPT_IDS))])
    logits = np.array(prompt_rows)
    [next_row] = context.decode([Span(0, len(_PROMPT_IDS), [_PROMPT_IDS.stop], 1)])
    logits = np.concatenate([logits, next_row])
    context.close()
    model.close()

    hidden = embedding[[*_PROMPT_IDS, _PROMPT_IDS.stop]]
    normed = hidden / np.sqrt(np.mean(hidden**2, axis=1, keepdims=True))
    return float(np.abs(logits - normed @ head.T).max())


def _write_model(
    path: Path, embedding: NDArray[np.float32], head: NDArray[np.float32]
) -> NDArray[np.float32]:
    """A Llama whose one layer adds nothing. Returns the head as it was rounded."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(256)
    writer.add_embedding_length(_WIDTH)
    writer.add_feed_forward_length(_WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(_TOKENS)

    q8_0 = gguf.GGMLQuantizationType.Q8_0
    rounded = gguf.quantize(head, q8_0)
    writer.add_tensor("token_embd.weight", embedding)
    writer.add_tensor("output.weight", rounded, raw_dtype=q8_0)
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{name}.weight", np.ones(_WIDTH, "f"))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        writer.add_tensor(f"blk.0.{name}.weight", np.zeros((_WIDTH, _WIDTH), "f"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return gguf.dequantize(rounded, q8_0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        error = largest_error(Path(scratch))
    if not error <= _TOLERANCE:  # also for NaN
        sys.exit(f"error: llama.cpp computes wrongly here: a logit is off by {error:.2f}.")

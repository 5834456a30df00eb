"""A model with one right answer, which also tells whose prompt it was given.

Each editor has 26 words of its own, such as " aba" to " abz". After one the model writes the next,
and after the last a line feed.
"""

from itertools import pairwise
from pathlib import Path
from string import ascii_lowercase

import gguf
import numpy as np
from tokenizers.pre_tokenizers import ByteLevel

WIDTH, NUM_HEADS = 64, 2
CERTAINTY = 0.6  # the right token's logit is this times WIDTH, and any other's about half of that


def words_of(editor: int) -> list[str]:
    name = "".join(ascii_lowercase[digit] for digit in divmod(editor, len(ascii_lowercase)))
    return [f" {name}{letter}" for letter in ascii_lowercase]


def write_model(path: Path, num_editors: int) -> Path:
    space, line_feed = "Ġ", "Ċ"  # as byte-level BPE spells them
    lines = [[w.replace(" ", space) for w in words_of(editor)] for editor in range(num_editors)]
    merged = dict.fromkeys(word[:size] for size in (2, 3, 4) for line in lines for word in line)
    tokens = [*sorted(ByteLevel.alphabet()), *merged, "<|endoftext|>"]
    ids = {token: id_ for id_, token in enumerate(tokens)}

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(2048)
    writer.add_block_count(1)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(NUM_HEADS)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.NORMAL] * (len(tokens) - 1) + [gguf.TokenType.CONTROL])
    writer.add_token_merges([f"{token[:-1]} {token[-1]}" for token in merged])
    writer.add_bos_token_id(len(tokens) - 1)
    writer.add_eos_token_id(len(tokens) - 1)

    # The layer adds nothing, so the head sees the last token's own embedding.
    embeddings = np.random.default_rng(0).choice([-1.0, 1.0], (len(tokens), WIDTH))
    embeddings[[ids[line[-1]] for line in lines]] = embeddings[ids[lines[0][-1]]]
    head = np.zeros_like(embeddings)
    for word, following in (pair for line in lines for pair in pairwise([*line, line_feed])):
        head[ids[following]] = CERTAINTY * embeddings[ids[word]]
    tensors = {"token_embd": embeddings, "output": head}
    for name in "output_norm", "blk.0.attn_norm", "blk.0.ffn_norm":
        tensors[name] = np.ones(WIDTH)
    for name in "attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down":
        tensors[f"blk.0.{name}"] = np.zeros((WIDTH, WIDTH))
    for name, values in tensors.items():
        writer.add_tensor(f"{name}.weight", values.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path

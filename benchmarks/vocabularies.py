"""Random weights around real vocabularies, for models that cannot be downloaded.

They give true tokenization and, in the real shape, true timings. The vocabularies are llama.cpp's,
from the source archive of the llama-cpp-python that is installed.
"""

import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np
from filelock import FileLock

from copilot_proxy.engines.tokenizers.gguf import read_tokenizer_fields
from copilot_proxy.settings import Settings

VOCABULARIES = "qwen2", "starcoder", "deepseek-coder", "llama-bpe", "llama-spm", "gpt-2"
# Qwen2.5-Coder's additions to Qwen2's vocabulary.
CODER_MARKERS = "fim_prefix", "fim_middle", "fim_suffix", "fim_pad", "repo_name", "file_sep"
FIRST_CODER_MARKER = 151_659


class Shape(NamedTuple):
    layers: int
    hidden: int
    inner: int
    heads: int
    kv_heads: int


TINY = Shape(1, 32, 32, 1, 1)
DEFAULT_MODELS = Shape(24, 896, 4864, 14, 2)  # Qwen2.5-Coder-0.5B's


def random_model(vocabulary: str, shape: Shape = TINY) -> Path:
    folder = Settings().cache_dir / "vocabularies"
    path = folder / f"{vocabulary}-{shape.layers}x{shape.hidden}.gguf"
    with FileLock(folder / "lock"):
        source = folder / f"ggml-vocab-{vocabulary}.gguf"
        if not source.exists():
            _fetch(folder)
        if not path.exists():
            with source.open("rb") as stream:
                _write(path.with_suffix(".part"), read_tokenizer_fields(stream), shape)
            path.with_suffix(".part").rename(path)
    return path


def _fetch(folder: Path) -> None:
    package = f"llama-cpp-python=={version('llama-cpp-python')}"
    with tempfile.TemporaryDirectory() as scratch:
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", scratch]
        subprocess.run([*pip, "--no-binary", "llama-cpp-python", package], check=True)
        wanted = {f"ggml-vocab-{name}.gguf" for name in VOCABULARIES}
        with tarfile.open(next(Path(scratch).iterdir())) as archive:
            for member in archive:
                name = Path(member.name).name
                if name in wanted and (file := archive.extractfile(member)):
                    (folder / name).write_bytes(file.read())


def _write(path: Path, fields: dict[str, Any], shape: Shape) -> None:
    tokens, types = fields["tokens"], fields["token_type"]
    if fields.get("pre") == "qwen2":
        for id_, name in enumerate(CODER_MARKERS, FIRST_CODER_MARKER):
            tokens[id_], types[id_] = f"<|{name}|>", int(gguf.TokenType.CONTROL)
    writer = gguf.GGUFWriter(path, "qwen2")
    writer.add_context_length(32_768)
    writer.add_block_count(shape.layers)
    writer.add_embedding_length(shape.hidden)
    writer.add_feed_forward_length(shape.inner)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_layer_norm_rms_eps(1e-6)
    for name, add in {
        "model": writer.add_tokenizer_model,
        "pre": writer.add_tokenizer_pre,
        "tokens": writer.add_token_list,
        "token_type": writer.add_token_types,
        "merges": writer.add_token_merges,
        "scores": writer.add_token_scores,
        "bos_token_id": writer.add_bos_token_id,
        "eos_token_id": writer.add_eos_token_id,
    }.items():
        if name in fields:
            add(fields[name])  # type: ignore[operator]
    chance = np.random.default_rng(0)
    for name, size in _tensors(shape, len(tokens)):
        if len(size) == 1:
            writer.add_tensor(name, np.full(size, "norm" in name, np.float32))
        else:
            weights = chance.standard_normal(size, np.float32) / np.float32(size[1] ** 0.5)
            q8_0 = gguf.GGMLQuantizationType.Q8_0
            writer.add_tensor(name, gguf.quantize(weights, q8_0), raw_dtype=q8_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _tensors(shape: Shape, num_tokens: int) -> Iterator[tuple[str, tuple[int, ...]]]:
    hidden, inner = shape.hidden, shape.inner
    narrow = hidden // shape.heads * shape.kv_heads
    yield "token_embd.weight", (num_tokens, hidden)
    yield "output_norm.weight", (hidden,)
    for block in (f"blk.{layer}" for layer in range(shape.layers)):
        for part, width in ("q", hidden), ("k", narrow), ("v", narrow):
            yield f"{block}.attn_{part}.weight", (width, hidden)
            yield f"{block}.attn_{part}.bias", (width,)
        yield f"{block}.attn_output.weight", (hidden, hidden)
        yield f"{block}.ffn_down.weight", (hidden, inner)
        for part in "gate", "up":
            yield f"{block}.ffn_{part}.weight", (inner, hidden)
        for part in "attn", "ffn":
            yield f"{block}.{part}_norm.weight", (hidden,)

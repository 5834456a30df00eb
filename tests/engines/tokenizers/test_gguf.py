"""The tokenizer that is read from a GGUF file must be llama.cpp's own."""

from pathlib import Path

import gguf
import pytest

from copilot_proxy.engines.embedded.llama import LlamaModel
from copilot_proxy.engines.tokenizers.checkpoint import load_tokenizer
from copilot_proxy.errors import SetupError

TEXT = Path(__file__).read_text("utf-8") + "It'S 12345 é🦊龘\r\n\n\t\t  <|endoftext|>      x  "


def assert_agrees_with_llama_cpp(path):
    ours, theirs = load_tokenizer(str(path)), LlamaModel(path, use_gpu=False).read_tokenizer()
    assert ours.encode(TEXT) == theirs.encode(TEXT)
    assert ours.pieces == theirs.pieces[: len(ours.pieces)]
    assert not any(theirs.pieces[len(ours.pieces) :])
    assert (ours.markers, ours.start_ids) == (theirs.markers, theirs.start_ids)
    assert ours.end_ids
    assert ours.end_ids <= theirs.end_ids


def with_pre_tokenizer(source, target, name):
    """The header is padded to a multiple of 32 bytes, so the file must shift by that much."""

    def string(text):
        return len(text).to_bytes(8, "little") + text.encode()

    data = source.read_bytes().replace(string("gpt-2"), string(name), 1)
    key = "general.name"
    field = string(key) + gguf.GGUFValueType.STRING.to_bytes(4, "little")
    start = data.index(field) + len(field)
    length = int.from_bytes(data[start : start + 8], "little")
    filler = string("x" * (length + 32 - len(name) + len("gpt-2")))
    target.write_bytes(data[:start] + filler + data[start + 8 + length :])
    return target


def test_a_real_vocabulary(smollm2_gguf):
    assert_agrees_with_llama_cpp(smollm2_gguf)


@pytest.mark.parametrize("name", ["gpt-2", "starcoder", "refact", "qwen2", "llama-bpe"])
def test_each_way_of_splitting(tiny_gguf, tmp_path, name):
    assert_agrees_with_llama_cpp(with_pre_tokenizer(tiny_gguf, tmp_path / "m.gguf", name))


def test_another_way_is_refused(tiny_gguf, tmp_path):
    with pytest.raises(SetupError, match="'falcon' needs the checkpoint's tokenizer"):
        load_tokenizer(str(with_pre_tokenizer(tiny_gguf, tmp_path / "m.gguf", "falcon")))


@pytest.mark.parametrize("size", [0, 6, 30, 3000])
def test_a_cut_file_is_refused(tiny_gguf, tmp_path, size):
    (tmp_path / "m.gguf").write_bytes(tiny_gguf.read_bytes()[:size])
    with pytest.raises(SetupError, match=r"damaged|not a GGUF"):
        load_tokenizer(str(tmp_path / "m.gguf"))

"""Reads a GGUF file's vocabulary into the tokenizers library, without llama.cpp."""

import json
import struct
from pathlib import Path
from typing import Any, BinaryIO

import tokenizers

_STRING, _ARRAY = 8, 9
_NUMBERS = dict(zip((*range(8), 10, 11, 12), "BbHhIif?Qqd", strict=True))
_CONTROL, _USER_DEFINED, _UNUSED = 3, 4, 5
_BYTES = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}


def _split(pattern: str) -> dict[str, object]:
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}


def _words_with_numbers_as(numbers: str) -> list[dict[str, object]]:
    pattern = (
        rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{numbers}"
        r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )
    return [_split(pattern), _BYTES | {"use_regex": False}]


# A GGUF file only names its way of splitting text.
_PRE_TOKENIZERS = {
    "gpt-2": [_BYTES],
    **{name: [_split(r"\p{N}"), _BYTES] for name in ("smollm", "starcoder", "refact")},
    "qwen2": _words_with_numbers_as(r"\p{N}"),
    "llama-bpe": _words_with_numbers_as(r"\p{N}{1,3}"),
}


def read_gguf_tokenizer(file: Path) -> tuple[tokenizers.Tokenizer, dict[str, Any]]:
    """Return the tokenizer, and its settings in a checkpoint's form. Raise ValueError."""
    with file.open("rb") as stream:
        try:
            fields = read_tokenizer_fields(stream)
            return _library_tokenizer(fields), _settings(fields)
        except (struct.error, LookupError, TypeError, OverflowError, MemoryError, RecursionError):
            raise ValueError(f"{file.name} is damaged, or holds no vocabulary") from None


def _library_tokenizer(fields: dict[str, Any]) -> tokenizers.Tokenizer:
    kind = fields.get("pre") if fields["model"] == "gpt2" else fields["model"]
    if kind not in _PRE_TOKENIZERS:
        raise ValueError(f"a GGUF vocabulary of the kind {kind!r} needs the checkpoint's tokenizer")
    tokens = list(enumerate(zip(fields["tokens"], fields["token_type"], strict=True)))
    as_spelled = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    definition = {
        "model": {
            "type": "BPE",
            "vocab": {text: id_ for id_, (text, type_) in tokens if type_ != _UNUSED},
            "merges": fields["merges"],
            "ignore_merges": kind == "llama-bpe",
        },
        "added_tokens": [
            {"id": id_, "content": text, "special": type_ == _CONTROL} | as_spelled
            for id_, (text, type_) in tokens
            if type_ in (_CONTROL, _USER_DEFINED)
        ],
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": _PRE_TOKENIZERS[kind]},
        "decoder": _BYTES,
    }
    try:
        library: tokenizers.Tokenizer = tokenizers.Tokenizer.from_str(json.dumps(definition))
    except Exception as error:  # the library raises nothing narrower
        raise ValueError(f"its vocabulary is damaged ({error})") from None
    return library


def _settings(fields: dict[str, Any]) -> dict[str, Any]:
    ids = {name: fields.get(f"{name}_token_id") for name in ("bos", "eos", "eot", "eom")}
    return {
        "add_bos_token": fields.get("add_bos_token", fields["pre"] == "llama-bpe"),
        "bos_token": None if ids["bos"] is None else fields["tokens"][ids["bos"]],
        "eos_token_id": [ids["eos"], ids["eot"], ids["eom"]],
    }


def read_tokenizer_fields(stream: BinaryIO) -> dict[str, Any]:
    # gguf's own reader makes several arrays for each token, which takes it many seconds.
    def number(code: str) -> Any:
        return struct.unpack("<" + code, stream.read(struct.calcsize("<" + code)))[0]

    def value(type_: int) -> Any:
        if type_ == _STRING:
            return stream.read(number("Q")).decode(errors="replace")
        if type_ == _ARRAY:
            item_type, count = number("I"), number("Q")
            return [value(item_type) for _ in range(count)]
        return number(_NUMBERS[type_])

    if stream.read(4) != b"GGUF" or number("I") not in (2, 3):
        raise ValueError("it is not a GGUF file of version 2 or 3")
    _num_tensors, num_fields = number("Q"), number("Q")
    fields = {value(_STRING): value(number("I")) for _ in range(num_fields)}
    return {key.removeprefix("tokenizer.ggml."): field for key, field in fields.items()}

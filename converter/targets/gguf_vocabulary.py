"""Describes a byte-level BPE tokenizer to llama.cpp, or refuses one that it would not match."""

import re
from typing import Any

import gguf

from converter.checkpoint.tokenizer import TokenizerFiles
from converter.errors import ConversionError
from converter.progress import say

# llama.cpp does not read a pre-tokenizer's definition: it has one built in for each name.
_PRE_TOKENIZERS = {("ByteLevel",): "gpt-2", ("Digits", "ByteLevel"): "smollm"}
_REQUIRED_SETTINGS = {"add_prefix_space": False, "use_regex": True, "individual_digits": True}
_UNSUPPORTED_BPE_OPTIONS = (
    "byte_fallback",
    "ignore_merges",
    "continuing_subword_prefix",
    "end_of_word_suffix",
)
# Typed as control tokens even where the checkpoint forgot to, so that code which merely spells
# one is read as text.
_MARKER = re.compile(r"<\|endoftext\|>|<mask_\d+>|<sep>|<eom>")


def add_vocabulary(writer: gguf.GGUFWriter, tokenizer: TokenizerFiles, rows: int) -> None:
    definition = tokenizer.definition
    try:
        _check_reproducible(definition)
        pre_tokenizer = _pre_tokenizer_name(definition)
        merges = [m if isinstance(m, str) else " ".join(m) for m in definition["model"]["merges"]]
    except (KeyError, TypeError, AttributeError):
        raise ConversionError("tokenizer.json is damaged") from None

    # The matrices are often padded beyond the tokenizer; those rows decode to nothing.
    tokens = [f"[PAD{token_id}]" for token_id in range(rows)]
    types = [gguf.TokenType.UNUSED] * rows
    for token, token_id in tokenizer.ids.items():
        tokens[token_id], types[token_id] = token, gguf.TokenType.NORMAL
    for added in definition["added_tokens"]:
        is_control = added.get("special") or _MARKER.fullmatch(added["content"])
        types[added["id"]] = gguf.TokenType.CONTROL if is_control else gguf.TokenType.USER_DEFINED

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    writer.add_token_merges(merges)
    begin_token = str(tokenizer.settings.get("bos_token"))
    writer.add_bos_token_id(tokenizer.ids.get(begin_token, tokenizer.end_id))
    writer.add_eos_token_id(tokenizer.end_id)
    writer.add_add_bos_token(bool(tokenizer.settings.get("add_bos_token")))


def _steps(stage: dict[str, Any] | None, key: str) -> list[dict[str, Any]]:
    return [] if stage is None else stage.get(key, [stage])


def _pre_tokenizer_name(definition: dict[str, Any]) -> str:
    steps = _steps(definition.get("pre_tokenizer"), "pretokenizers")
    kinds = tuple(step["type"] for step in steps)
    if kinds not in _PRE_TOKENIZERS:
        raise _refusal(f"the pre-tokenizer {' + '.join(kinds) or 'none'}")
    for step in steps:
        for setting, required in _REQUIRED_SETTINGS.items():
            if step.get(setting, required) != required:
                raise _refusal(f"{setting} = {step[setting]}")
    return _PRE_TOKENIZERS[kinds]


def _check_reproducible(definition: dict[str, Any]) -> None:
    model = definition["model"]
    if model.get("type", "BPE") != "BPE" or not model["merges"]:
        raise _refusal("no BPE merges")
    for option in _UNSUPPORTED_BPE_OPTIONS:
        if model.get(option):
            raise _refusal(option)
    for step in _steps(definition.get("post_processor"), "processors"):
        if any("SpecialToken" in piece for piece in step.get("single", [])):
            raise _refusal("a token added to every prompt")
    for added in definition["added_tokens"]:
        strips = any(added.get(option) for option in ("lstrip", "rstrip", "single_word"))
        if strips and not added.get("special"):
            raise _refusal(f"the context-dependent token {added['content']!r}")
    for step in _steps(definition.get("normalizer"), "normalizers"):
        if step["type"] != "NFC":
            raise _refusal(f"the normalizer {step['type']}")
        say("Note: llama.cpp skips this tokenizer's NFC step, so decomposed accents get other ids")


def _refusal(feature: str) -> ConversionError:
    return ConversionError(
        f"a tokenizer with {feature} cannot be converted to GGUF exactly: use a ready-made GGUF"
    )

"""Reads a checkpoint's byte-level BPE tokenizer, as the contents of a `tokenizer.json`."""

import json
from dataclasses import dataclass
from typing import Any

from converter.checkpoint.source import Source
from converter.errors import ConversionError
from converter.output import OutputFile

_END_OF_TEXT = "<|endoftext|>"
_BYTE_LEVEL = {
    "type": "ByteLevel",
    "add_prefix_space": False,
    "trim_offsets": True,
    "use_regex": True,
}


@dataclass(frozen=True, slots=True)
class TokenizerFiles:
    definition: dict[str, Any]
    ids: dict[str, int]
    settings: dict[str, Any]  # what `tokenizer_config.json` says of the begin and end tokens

    @property
    def end_id(self) -> int:
        return self.ids[self.settings["eos_token"]]

    def copies_in(self, folder: str) -> list[OutputFile]:
        """Plan the copy that goes into a Triton repository, for the proxy to read."""
        config = {"tokenizer_class": "PreTrainedTokenizerFast"} | self.settings
        return [
            OutputFile.of_text(f"{folder}/tokenizer.json", json.dumps(self.definition)),
            OutputFile.of_text(f"{folder}/tokenizer_config.json", json.dumps(config)),
        ]


def read_tokenizer(source: Source, rows: int) -> TokenizerFiles:
    """`rows` is the size of the model's vocabulary, which no token id may exceed."""
    try:
        settings = _settings(source)
        end_token = str(settings["eos_token"])
        if "tokenizer.json" in source.filenames:
            definition = source.read_json("tokenizer.json")
        elif "vocab.json" in source.filenames:
            definition = _from_vocabulary_and_merges(source, end_token)
        else:
            raise ConversionError(f"{source.name} has no tokenizer.json: name one with --tokenizer")
        added = {token["content"]: token["id"] for token in definition["added_tokens"]}
        ids = definition["model"]["vocab"] | added
        outside = [token for token, token_id in ids.items() if not 0 <= token_id < rows]
    except (KeyError, TypeError, ValueError):
        raise ConversionError(f"the tokenizer of {source.name} is damaged, or not BPE") from None
    if outside:
        raise ConversionError(
            f"the tokenizer gives {outside[0]!r} id {ids[outside[0]]}, "
            f"but the model has only {rows} rows"
        )
    if end_token not in ids:
        raise ConversionError(f"the tokenizer of {source.name} lacks its end token {end_token!r}")
    return TokenizerFiles(definition, ids, settings)


def _settings(source: Source) -> dict[str, Any]:
    stated = source.read_json("special_tokens_map.json", optional=True)
    stated |= source.read_json("tokenizer_config.json", optional=True)
    # Never config.json's ids: several CodeGen checkpoints say 2, which is "#".
    settings: dict[str, Any] = {"eos_token": _END_OF_TEXT}
    for key in ("eos_token", "bos_token", "add_bos_token"):
        if value := stated.get(key):
            settings[key] = value["content"] if isinstance(value, dict) else value
    return settings


def _from_vocabulary_and_merges(source: Source, end_token: str) -> dict[str, Any]:
    """Build the definition from the files that transformers' slow GPT-2 tokenizers saved."""
    vocabulary = source.read_json("vocab.json")
    [merges_path] = source.fetch("merges.txt")
    lines = merges_path.read_text(encoding="utf-8-sig").split("\n")
    added = source.read_json("added_tokens.json", optional=True)
    if end_token in vocabulary:
        added[end_token] = vocabulary[end_token]
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": added[token], "content": token, "special": token == end_token, **flags}
            for token in sorted(added, key=added.__getitem__)
        ],
        "normalizer": None,
        "pre_tokenizer": _BYTE_LEVEL,
        "post_processor": None,
        "decoder": _BYTE_LEVEL,
        "model": {
            "type": "BPE",
            "vocab": vocabulary,
            "merges": [line for line in lines if line and not line.startswith("#version")],
        },
    }

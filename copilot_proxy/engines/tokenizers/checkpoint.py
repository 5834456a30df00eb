"""A checkpoint's tokenizer, for engines whose model runs in another process."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tokenizers

from converter import hub
from converter.errors import DownloadError
from converter.hub_client import is_repo_id, list_files
from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.engines.tokenizers.gguf import read_gguf_tokenizer
from copilot_proxy.errors import SetupError

CODEGEN = "codegen"
_GPT2 = "openai-community/gpt2"
_CODEGEN_WHITESPACE = [" " * n for n in range(31, 1, -1)] + ["\t" * n for n in range(9, 1, -1)]

_DEFINITION = "tokenizer.json"
_TYPE_WITHOUT_RULES = "gpt_bigcode"  # AutoTokenizer gives this model type its generic class
_SETTINGS_FILES = ("special_tokens_map.json", "tokenizer_config.json", "generation_config.json")
_USUAL_END_TOKENS = ("<|endoftext|>", "</s>", "<eos>")
# Qwen, DeepSeek and CodeGen2 do not flag their infill markers as special.
_MARKER = re.compile(r"▁?(<\S+>|\[\S+\])")
_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")


def load_tokenizer(source: str) -> Tokenizer:
    """Load from a tokenizer.json, a GGUF file, a folder, a hub id, or the word "codegen"."""
    # Texts come one at a time, and handing each to the library's thread pool only adds delay.
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    path = Path(source).expanduser()
    try:
        if path.suffix.lower() == ".gguf" and path.is_file():
            return _build(*read_gguf_tokenizer(path))
        if path.exists():
            return _build(*_read_checkpoint(path))
        if source == CODEGEN:
            library = _read_as_saved(hub.download(_GPT2, _DEFINITION))
            library.add_tokens(_CODEGEN_WHITESPACE)
            return _build(library, {})
        if is_repo_id(source) and not source.endswith((".json", ".gguf")):
            return _build(*_read_checkpoint(_download(source)))
    except (DownloadError, OSError, ValueError) as error:
        raise SetupError(f"Cannot load the tokenizer {source}: {error}") from None
    raise SetupError(f"Cannot load the tokenizer {source}: there is no such file or folder")


def _download(repo_id: str) -> Path:
    # It comes last, so that finding it means the settings are there too.
    if found := hub.find_downloaded(repo_id, _DEFINITION):
        return found
    for remote in list_files(repo_id):
        if remote.name in _SETTINGS_FILES:
            hub.download_listed(repo_id, remote)
    return hub.download(repo_id, _DEFINITION)


def _read_checkpoint(path: Path) -> tuple[tokenizers.Tokenizer, dict[str, Any]]:
    file = path / _DEFINITION if path.is_dir() else path
    settings = _settings(file.parent)
    if file.is_file():
        return _read_as_saved(file), settings
    try:
        return _auto_tokenizer(path), settings
    except Exception:  # transformers raises nothing narrower
        raise ValueError(f"it has no {_DEFINITION}, nor files to build one from") from None


def _read_as_saved(file: Path) -> tokenizers.Tokenizer:
    """Load the file unchanged. By default AutoTokenizer replaces its rules and adds tokens."""
    try:
        return _auto_tokenizer(
            file.parent,
            tokenizer_file=str(file),
            tokenizer_type=_TYPE_WITHOUT_RULES,
            subfolder=file.name,  # where it finds no config
            pad_token=None,
        )
    except Exception:  # transformers raises nothing narrower
        return _read_saved_on_windows(file)


def _read_saved_on_windows(file: Path) -> tokenizers.Tokenizer:
    """Load a file with a byte order mark, which transformers refuses."""
    try:
        return _from_definition(json.loads(file.read_bytes()))
    except Exception as error:  # the library raises nothing narrower
        raise ValueError(f"{file.name} is not a tokenizer ({error})") from None


def _auto_tokenizer(folder: Path, **options: object) -> tokenizers.Tokenizer:
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")  # that torch is missing
    from transformers import AutoTokenizer  # over a second, which a GGUF vocabulary is spared

    pretrained = AutoTokenizer.from_pretrained(
        str(folder), local_files_only=True, trust_remote_code=False, **options
    )
    library: tokenizers.Tokenizer = pretrained.backend_tokenizer
    if not library.get_vocab_size(with_added_tokens=False):
        raise ValueError("its vocabulary is empty")  # what a folder with only a config gives
    return library


def _from_definition(definition: object) -> tokenizers.Tokenizer:
    library: tokenizers.Tokenizer = tokenizers.Tokenizer.from_str(json.dumps(definition))
    return library


def _settings(folder: Path) -> dict[str, Any]:
    """Read the settings. AutoTokenizer drops add_bos_token, and reads no eos_token_id."""
    settings: dict[str, Any] = {}
    for file in filter(Path.is_file, (folder / name for name in _SETTINGS_FILES)):
        try:
            settings |= json.loads(file.read_bytes())
        except (TypeError, ValueError):
            raise ValueError(f"{file.name} is not a JSON object") from None
    return settings


def _build(library: tokenizers.Tokenizer, settings: dict[str, Any]) -> Tokenizer:
    added = library.get_added_tokens_decoder()
    control = {
        id_: token
        for id_, token in added.items()
        if not token.content.isspace() and (token.special or _MARKER.fullmatch(token.content))
    }
    vocabulary = library.get_vocab(with_added_tokens=True)
    pieces = [b""] * (max(vocabulary.values(), default=-1) + 1)
    to_bytes = _piece_decoder(library)
    for spelling, id_ in vocabulary.items():
        if id_ not in control:
            pieces[id_] = spelling.encode() if id_ in added else to_bytes(spelling)

    markers = {token.content: id_ for id_, token in added.items()}
    library = _blind_to(library, set(control))
    return Tokenizer(
        # Unlike encode(), this call tracks no offsets and releases the interpreter's lock.
        encode_plain=lambda text: (
            library.encode_batch_fast([text], add_special_tokens=False)[0].ids
        ),
        pieces=pieces,
        markers=markers,
        start_ids=_start_ids(library, markers, settings),
        end_ids=_end_ids(markers, set(control), settings),
    )


def _blind_to(library: tokenizers.Tokenizer, control_ids: set[int]) -> tokenizers.Tokenizer:
    """Copy the tokenizer so that it reads these tokens as plain text, and never cuts or pads."""
    definition = json.loads(library.to_str()) | {"truncation": None, "padding": None}
    for token in definition["added_tokens"]:
        token["special"] = token["id"] in control_ids
    blind = _from_definition(definition)
    blind.encode_special_tokens = True
    return blind


def _piece_decoder(library: tokenizers.Tokenizer) -> Callable[[str], bytes]:
    decoder = repr(library.decoder)
    if "ByteLevel" in decoder:
        # Bytes that print stand for themselves, and the others are numbered on from 256.
        alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
        printing = [ord(letter) for letter in alphabet if ord(letter) < 256]
        values = printing + sorted(set(range(256)) - set(printing))
        table = str.maketrans(dict(zip(alphabet, map(chr, values), strict=True)))
        return lambda spelling: spelling.translate(table).encode("latin-1")
    if "▁" in decoder:
        return _sentencepiece_bytes
    raise ValueError("only byte-level and SentencePiece vocabularies are supported")


def _sentencepiece_bytes(spelling: str) -> bytes:
    byte = _BYTE_TOKEN.fullmatch(spelling)
    return bytes.fromhex(byte[1]) if byte else spelling.replace("▁", " ").encode()


def _start_ids(
    library: tokenizers.Tokenizer, markers: dict[str, int], settings: dict[str, Any]
) -> tuple[int, ...]:
    if settings.get("add_bos_token") and (begin := _spelling(settings, "bos_token")) in markers:
        return (markers[begin],)
    sample = library.encode("a")
    return tuple(sample.ids[: sample.special_tokens_mask.index(0)])


def _end_ids(
    markers: dict[str, int], control_ids: set[int], settings: dict[str, Any]
) -> frozenset[int]:
    named = _spelling(settings, "eos_token")
    spellings = [named] if named in markers else _USUAL_END_TOKENS
    listed = settings.get("eos_token_id")
    # CodeGen's checkpoints list an ordinary token as their end, so only control tokens count.
    listed_ids = control_ids.intersection(listed if isinstance(listed, list) else [listed])
    return frozenset(listed_ids | {markers[each] for each in spellings if each in markers})


def _spelling(settings: dict[str, Any], key: str) -> str:
    token = settings.get(key)
    return str(token.get("content") if isinstance(token, dict) else token)

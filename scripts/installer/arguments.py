"""Keeps paths meaning what the user meant when a script is run from another folder."""

import os
from collections.abc import Sequence
from pathlib import Path

from copilot_proxy.config.envfile import PREFIX
from copilot_proxy.config.sources import key_of

_ALWAYS_PATHS = ("_DIR", "_FILE", "_CA", "_WORKSPACE")
_NAMES_OR_PATHS = (PREFIX + "MODEL", PREFIX + "TOKENIZER", "VLLM_MODEL")


def anchor_arguments(arguments: Sequence[str], caller: Path) -> list[str]:
    anchored = []
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        flag, equals, value = argument.partition("=")
        if flag.startswith("--") and equals:
            argument = f"{flag}={anchor(key_of(flag), value, caller)}"
        elif previous.startswith("--") and not argument.startswith("-"):
            argument = anchor(key_of(previous), argument, caller)
        anchored.append(argument)
    return anchored


def anchor_environment(caller: Path) -> None:
    for key, value in os.environ.items():
        if key.startswith(PREFIX) or key in ("MODEL_DIR", "HF_CACHE_DIR", "VLLM_MODEL"):
            os.environ[key] = anchor(key, value, caller)


def anchor(key: str, value: str, caller: Path) -> str:
    """The setting's value, made absolute if it is a path. A model's name or hub id stays."""
    if key == PREFIX + "WORKSPACE" and os.pathsep in value:
        return os.pathsep.join(anchor(key, folder, caller) for folder in value.split(os.pathsep))
    if not value or value.startswith("~"):
        return value
    looks_like_path = value.startswith(".") or value.lower().endswith(".gguf")
    names_path = key in _NAMES_OR_PATHS and (looks_like_path or os.path.lexists(caller / value))
    return str(caller / value) if names_path or key.endswith(_ALWAYS_PATHS) else value

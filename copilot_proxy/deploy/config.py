"""Which stack the flags, the environment and `.env` ask for, and where it listens."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from copilot_proxy.config.envfile import read_env_file
from copilot_proxy.errors import SetupError

PREFIX = "COPILOT_PROXY_"
PROFILES = ("gpu", "cpu", "vllm")
_REPEATING_FLAGS = ("--upstream", "--allow-origin", "--disable-language")
DEFAULT_PORT = 5000
# FauxPilot's first releases wrote config.env.
FILE_NAMES = (".env", "config.env")


@dataclass(frozen=True, slots=True, kw_only=True)
class Config:
    directory: Path
    saved: Mapping[str, str]
    flags: Mapping[str, str]

    @classmethod
    def load(cls, directory: Path, arguments: Sequence[str] = ()) -> "Config":
        file = settings_file(directory)
        saved = read_env_file(file) if file else {}
        return cls(directory=directory, saved=saved, flags=read_flags(arguments))

    def get(self, *keys: str) -> str | None:
        """Flags beat the environment, which beats the file. An empty value counts as unset."""
        layers = (self.flags, os.environ, self.saved)
        return next((layer[key] for layer in layers for key in keys if layer.get(key)), None)

    def path(self, key: str) -> Path | None:
        value = self.get(key)
        if value is None:
            return None
        if os.name != "nt" and re.match(r"[A-Za-z]:[\\/]", value):
            raise SetupError(f"{key} is a Windows path. In WSL2, write C:\\dir as /mnt/c/dir.")
        return (self.directory / Path(value).expanduser()).resolve()

    def number(self, *keys: str, low: int = 1, high: int = 65535) -> int | None:
        value = self.get(*keys)
        if value is None:
            return None
        if not re.fullmatch("[0-9]{1,9}", value.strip()) or not low <= int(value) <= high:
            key = next(key for key in keys if self.get(key) == value)
            name = flag_of(key) if key in self.flags else key
            raise SetupError(f"{name} must be a whole number from {low} to {high}, not {value!r}.")
        return int(value)

    @property
    def from_fauxpilot(self) -> bool:
        return self.saved.keys() >= {"MODEL", "MODEL_DIR", "NUM_GPUS"}

    @property
    def profile(self) -> str | None:
        """The Compose profile to start, or None for a server on this machine."""
        named = [name.strip().lower() for name in (self.get("COMPOSE_PROFILES") or "").split(",")]
        ours = [name for name in PROFILES if name in named]
        if len(ours) > 1:
            both = f"{ours[0]} and {ours[1]}"
            raise SetupError(f"COMPOSE_PROFILES names both {both}. Keep one: they share a port.")
        if not ours and self.saved.get("COMPOSE_PROFILES"):
            raise SetupError(
                "COMPOSE_PROFILES must be gpu, cpu or vllm, or absent to use no Docker."
            )
        if self.get(PREFIX + "UPSTREAM"):
            return None
        if ours == ["cpu"]:
            return "cpu"
        if ours == ["vllm"]:
            return "vllm" if self._named_engine in (None, "openai") else None
        if (ours or self.saved.get("MODEL_DIR")) and self._named_engine in (None, "triton"):
            return "gpu"
        return None

    @property
    def engine(self) -> str:
        if self.profile == "vllm":
            return "openai"
        is_triton = self.profile == "gpu" or self.get(PREFIX + "UPSTREAM", "TRITON_HOST")
        return self._named_engine or ("triton" if is_triton else "embedded")

    @property
    def is_open_as_fauxpilot_was(self) -> bool:
        """FauxPilot published its API on every interface, and teams depend on that."""
        return self.from_fauxpilot and self.profile == "gpu"

    @property
    def host(self) -> str:
        default = "0.0.0.0" if self.is_open_as_fauxpilot_was else "127.0.0.1"
        return self.get(PREFIX + "HOST") or default

    @property
    def port(self) -> int:
        port = self.number(PREFIX + "PORT", "API_EXTERNAL_PORT", low=0)
        return DEFAULT_PORT if port is None else port

    @property
    def url(self) -> str:
        """Where a client on this machine reaches the API."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"

    @property
    def _named_engine(self) -> str | None:
        engine = self.get(PREFIX + "ENGINE")
        return engine and engine.lower()


def settings_file(directory: Path) -> Path | None:
    return next((directory / name for name in FILE_NAMES if (directory / name).is_file()), None)


def key_of(flag: str) -> str:
    return PREFIX + flag.removeprefix("--").upper().replace("-", "_")


def flag_of(key: str) -> str:
    return "--" + key.removeprefix(PREFIX).lower().replace("_", "-")


def read_flags(arguments: Sequence[str]) -> dict[str, str]:
    """`serve`'s long flags as the settings that they stand for. A switch reads as "true"."""
    flags: dict[str, str] = {}
    for argument, following in zip(arguments, [*arguments[1:], "--"], strict=False):
        flag, equals, value = argument.partition("=")
        if flag.startswith("--"):
            value = value if equals else "true" if following[:2] == "--" else following
            earlier = flags.get(key_of(flag)) if flag in _REPEATING_FLAGS else None
            flags[key_of(flag)] = f"{earlier},{value}" if earlier else value
    return flags


def refuse_stray_arguments(arguments: Sequence[str]) -> None:
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        if not argument.startswith("--") and (not previous.startswith("--") or "=" in previous):
            raise SetupError(f"{argument!r} is not a flag. ./launch.sh --help lists them.")

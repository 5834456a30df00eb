"""Which stack the flags, the environment and `.env` ask for, and where it listens."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from copilot_proxy.config.envfile import PREFIX, read_env_file
from copilot_proxy.config.sources import (
    FAUXPILOTS_KEYS,
    FILE_NAMES,
    PORT_KEYS,
    Sources,
    key_of,
    keys_file_in,
)
from copilot_proxy.errors import SetupError
from copilot_proxy.network.addresses import local_url
from copilot_proxy.network.ports import avoid_airplay

PROXY_SERVICES = {"gpu": "copilot_proxy", "cpu": "embedded", "vllm": "vllm_proxy"}  # by profile
PROFILES = tuple(PROXY_SERVICES)
# Each with what separates its values in a variable.
_REPEATING_FLAGS = dict.fromkeys(["--upstream", "--allow-origin", "--disable-language"], ",")
_REPEATING_FLAGS["--workspace"] = os.pathsep
DEFAULT_PORT = 5000


@dataclass(frozen=True, kw_only=True)
class Config(Sources):
    directory: Path

    @classmethod
    def load(
        cls, directory: Path, arguments: Sequence[str] = (), file: Path | None = None
    ) -> "Config":
        files = (directory / name for name in FILE_NAMES if (directory / name).is_file())
        file = file or next(files, None)
        saved = read_env_file(file) if file else {}
        return cls(directory=directory, file=file, saved=saved, flags=read_flags(arguments))

    def path(self, key: str) -> Path | None:
        value = self.get(key)
        if value is None:
            return None
        if os.name != "nt" and re.match(r"[A-Za-z]:[\\/]", value):
            raise SetupError(f"{key} is a Windows path. In WSL2, write C:\\dir as /mnt/c/dir.")
        return (self.directory / Path(value).expanduser()).resolve()

    def number(self, *keys: str, low: int = 1, high: int = 65535) -> int | None:
        if (found := self.find(*keys)) is None:
            return None
        value, origin, _ = found
        if not re.fullmatch("[0-9]{1,9}", value) or not low <= int(value) <= high:
            raise SetupError(
                f"{origin} must be a whole number from {low} to {high}, not {value!r}."
            )
        return int(value)

    @property
    def from_fauxpilot(self) -> bool:
        return self.saved.keys() >= FAUXPILOTS_KEYS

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
    def host(self) -> str:
        """FauxPilot listened on every interface. Its file keeps that with keys, or if it asks."""
        has_keys = self.get(PREFIX + "KEYS_FILE") or keys_file_in(self.directory)
        anonymous = (self.get(PREFIX + "ALLOW_ANONYMOUS") or "").lower()
        may_be_open = has_keys or anonymous in ("1", "true", "t", "yes", "y", "on")
        is_open = self.from_fauxpilot and self.profile == "gpu" and may_be_open
        return self.get(PREFIX + "HOST") or ("0.0.0.0" if is_open else "127.0.0.1")

    @property
    def port(self) -> int:
        port = self.number(*PORT_KEYS, low=0)
        return DEFAULT_PORT if port is None else port

    def port_to_offer(self, host: str) -> int:
        is_named = self.number(*PORT_KEYS, low=0) is not None
        return self.port if is_named else avoid_airplay(host, self.port)

    @property
    def url(self) -> str:
        return local_url(self.host, self.port)

    @property
    def _named_engine(self) -> str | None:
        engine = self.get(PREFIX + "ENGINE")
        return engine and engine.lower()


def read_flags(arguments: Sequence[str]) -> dict[str, str]:
    """Return `serve`'s long flags as the settings that they stand for. A switch reads as "true"."""
    flags: dict[str, str] = {}
    for argument, following in zip(arguments, [*arguments[1:], "--"], strict=False):
        flag, equals, value = argument.partition("=")
        if flag.startswith("--"):
            value = value if equals else "true" if following[:2] == "--" else following
            earlier = flags.get(key_of(flag)) if flag in _REPEATING_FLAGS else None
            flags[key_of(flag)] = earlier + _REPEATING_FLAGS[flag] + value if earlier else value
    return flags


def refuse_stray_arguments(arguments: Sequence[str]) -> None:
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        if not argument.startswith("--") and (not previous.startswith("--") or "=" in previous):
            raise SetupError(f"{argument!r} is not a flag. ./launch.sh --help lists them.")

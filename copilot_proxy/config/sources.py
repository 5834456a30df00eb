"""Where settings come from: flags beat the environment, which beats the settings file.

The installer reads them before any package is installed, so this uses only the standard library.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from copilot_proxy.config.envfile import PREFIX, read_env_file
from copilot_proxy.errors import SetupError

CHECKOUT = Path(__file__).resolve().parents[2]
FILE_NAMES = ".env", "config.env"  # FauxPilot's first releases wrote the second
PORT_KEYS = PREFIX + "PORT", "API_EXTERNAL_PORT"
FAUXPILOTS_KEYS = frozenset({"MODEL", "MODEL_DIR", "NUM_GPUS"})  # its files have all three
# In a folder of its own, which a container can mount, and which outlives a deleted file.
DEFAULT_KEYS_FILE = Path(".keys/keys.json")

_CLIENTS_KEYS = PREFIX + "API_KEY", PREFIX + "KEY", PREFIX + "URL"
_UNPREFIXED_KEYS = "TRITON_HOST", "TRITON_PORT", "API_EXTERNAL_PORT", "VLLM_MODEL"


class Found(NamedTuple):
    value: str
    origin: str  # as an error message names it
    folder: Path  # where a relative path starts


@dataclass(frozen=True, kw_only=True)
class Sources:
    flags: Mapping[str, str] = field(default_factory=dict)  # by the key that each stands for
    variables: Mapping[str, str] = field(default_factory=lambda: os.environ)
    file: Path | None = None
    saved: Mapping[str, str] = field(default_factory=dict)  # what the file holds

    def find(self, *keys: str) -> Found | None:
        """Look a setting up under any of its keys. A blank value counts as unset."""
        in_file = f" in {self.file}", self.file.parent if self.file else Path()
        for layer, (place, folder) in (
            (self.flags, ("", Path())),
            (self.variables, (" in the environment", Path())),
            (self.saved, in_file),
        ):
            for key in keys:
                if value := layer.get(key, "").strip():
                    return Found(value, key + place if place else flag_of(key), folder)
        return None

    def get(self, *keys: str) -> str | None:
        found = self.find(*keys)
        return found.value if found else None


def key_of(flag: str) -> str:
    return PREFIX + flag.removeprefix("--").upper().replace("-", "_")


def flag_of(key: str) -> str:
    return "--" + key.removeprefix(PREFIX).lower().replace("_", "-")


def is_setting(key: str) -> bool:
    """Whether the variable is meant for a server, and not for a client or another program."""
    return key in _UNPREFIXED_KEYS or (key.startswith(PREFIX) and key not in _CLIENTS_KEYS)


def keys_file_in(folder: Path) -> Path | None:
    """Return the keys file of a server that starts in this folder, even if it has been deleted."""
    file = folder / DEFAULT_KEYS_FILE
    return file if file.parent.is_dir() else None


def find_settings_file(folder: Path) -> Path | None:
    """Return the folder's settings file if it has one of ours, and otherwise the user's."""
    return own_settings_file(folder) or _users_file()


def own_settings_file(folder: Path) -> Path | None:
    """Any project may have a `.env`, so outside our checkout one must hold a setting of ours."""
    files = (folder / name for name in FILE_NAMES if (folder / name).is_file())
    return next((file for file in files if folder.resolve() == CHECKOUT or _is_ours(file)), None)


def _is_ours(file: Path) -> bool:
    try:
        saved = read_env_file(file)
    except SetupError:
        # Another project's file may be in a dialect of its own. A fault in ours must be reported.
        text = file.read_bytes().replace(b"\0", b"").upper() if os.access(file, os.R_OK) else b""
        return PREFIX.encode() in text or b"NUM_GPUS" in text
    return any(map(is_setting, saved)) or saved.keys() >= FAUXPILOTS_KEYS


def _users_file() -> Path | None:
    with suppress(ImportError):  # before the first install, nothing can name the user's folders
        from copilot_proxy.config.folders import config_folder

        return file if (file := config_folder() / ".env").is_file() else None
    return None

"""What a background server is started with, in a form that means the same in any folder."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from copilot_proxy.config.envfile import PREFIX
from copilot_proxy.config.files import write_private
from copilot_proxy.config.folders import config_folder
from copilot_proxy.config.sources import is_setting, keys_file_in, own_settings_file
from copilot_proxy.errors import SetupError
from copilot_proxy.settings import Settings, anchor, load_settings

DEFAULT_UNLOAD_MINUTES = 30
# Half the time of loading a model goes on page faults. glibc reads this only as a process starts.
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
# Where a shell keeps models and state. A program that starts at login is not told.
_PLACES = "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE"
_HUB = "HF_ENDPOINT", "HF_HUB_OFFLINE"


class Launch(BaseModel, frozen=True):
    version: Literal[1] = 1
    flags: dict[str, Any] = {}
    variables: dict[str, str] = {}
    env_file: Path | None = None  # None: the config folder's, if it has one
    keys_file: Path | None = None  # the starting folder's, which a setting beats

    @classmethod
    def from_here(cls, flags: Mapping[str, object]) -> "Launch":
        """Capture what `serve` would use in this folder and this shell."""
        here = Path.cwd()
        ours = {key: value for key, value in os.environ.items() if is_setting(key)}
        return cls(
            flags={
                name: anchor(name, value, here)
                for name, value in flags.items()
                if value not in (None, (), [])
            },
            variables={key: os.environ[key] for key in (*_PLACES, *_HUB) if key in os.environ}
            | {key: anchor(key.removeprefix(PREFIX).lower(), ours[key], here) for key in ours},
            env_file=own_settings_file(here),
            keys_file=keys_file_in(here),
        )

    @classmethod
    def parse(cls, content: bytes, origin: object) -> "Launch":
        try:
            return cls.model_validate(json.loads(content))
        except ValueError:
            raise SetupError(
                f"{origin} is damaged, or needs a newer copilot-proxy. Delete it, and run "
                "`copilot-proxy start` or `copilot-proxy service install` again."
            ) from None

    @classmethod
    def read(cls, path: Path) -> "Launch | None":
        return cls.parse(path.read_bytes(), path) if path.exists() else None

    @property
    def is_plain(self) -> bool:
        return not (self.flags or self.env_file or any(map(is_setting, self.variables)))

    def settings(self) -> Settings:
        if self.env_file and not self.env_file.is_file():
            raise SetupError(
                f"The settings were in {self.env_file}, which is gone. "
                "Run `copilot-proxy start` or `copilot-proxy service install` again."
            )
        env_file = self.env_file or config_folder() / ".env"
        settings = load_settings(self.flags, env_file, variables=self.variables)
        defaults = {"keys_file": self.keys_file, "unload_after": DEFAULT_UNLOAD_MINUTES}
        unset = defaults.keys() - settings.model_fields_set
        return settings.model_copy(update={name: defaults[name] for name in unset})

    def files_only(self) -> "Launch":
        """Flags such as --host were for one run, so an editor does not repeat them."""
        return Launch(env_file=self.env_file, keys_file=self.settings().keys_file)

    def with_flags(self, flags: Mapping[str, object]) -> "Launch":
        return self.model_copy(update={"flags": {**self.flags, **flags}})

    def as_json(self) -> bytes:
        """pydantic's own JSON cannot hold a path that is not UTF-8."""
        return json.dumps(self.model_dump(), default=str, indent=2).encode() + b"\n"

    def save(self, path: Path) -> None:
        write_private(path, self.as_json())  # a variable may hold an upstream's key


def service_file() -> Path:
    """The service's launch. The file exists while the service is installed."""
    return config_folder() / "service.json"


def last_start_file() -> Path:
    return config_folder() / "last-start.json"


def launch_for_editor() -> Launch:
    """An editor may have the open project's .env in its environment, so that is not read."""
    launch = Launch.read(service_file()) or Launch.read(last_start_file()) or Launch()
    cache = {key: os.environ[key] for key in [PREFIX + "CACHE_DIR"] if key in os.environ}
    return launch.model_copy(update={"variables": cache | launch.variables})

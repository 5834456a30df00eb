"""A server's settings, checked."""

import logging
import os
import re
from collections.abc import Mapping
from difflib import get_close_matches
from itertools import filterfalse
from pathlib import Path
from typing import Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    IPvAnyAddress,
    SecretStr,
    ValidationError,
    field_validator,
)

from copilot_proxy.catalogue import FAMILY_NAMES, find_entry
from copilot_proxy.config.envfile import PREFIX, read_env_file
from copilot_proxy.config.folders import cache_folder
from copilot_proxy.config.optimizations import (
    ALL_OPTIMIZATIONS,
    DEFAULT_LATENCY_BUDGET_MS,
    DEFAULT_MIN_CONFIDENCE,
    Optimization,
)
from copilot_proxy.config.sources import (
    PORT_KEYS,
    Sources,
    find_settings_file,
    flag_of,
    is_setting,
    key_of,
)
from copilot_proxy.errors import SetupError

logger = logging.getLogger(__name__)

_ENGINES_OF_FLAG = {
    **dict.fromkeys(["threads", "slots", "device", "unload_after"], ("embedded",)),
    **dict.fromkeys(["upstream", "tokenizer"], ("triton", "openai")),
    "upstream_ca": ("openai",),
    "max_jobs": ("triton", "openai"),
}
_PATHS, _NAMES_OR_PATHS = ("cache_dir", "keys_file", "upstream_ca"), ("model", "tokenizer")


def anchor(name: str, value: Any, folder: Path) -> Any:
    """Return a setting that was typed in `folder`, in a form that means the same elsewhere."""

    def joined(text: str) -> str:
        return str(folder / _expand_home(Path(text))) if text else text

    if folder == Path():
        return value
    if name == "workspace":
        if isinstance(value, str):
            return os.pathsep.join(map(joined, value.split(os.pathsep)))
        return [joined(each) for each in value]
    if name in _NAMES_OR_PATHS and not find_entry(value):
        path = joined(value)
        is_in_a_folder = "/" in value and os.path.isdir(Path(path).parent)  # noqa: PTH112
        return path if is_in_a_folder or os.path.lexists(path) else value
    return joined(value) if name in _PATHS else value


def _expand_home(path: Path) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises for an unknown user)


def _split(value: str | list[str]) -> list[str]:
    """A repeated flag gives a list, and each of its values may hold several names too."""
    text = value if isinstance(value, str) else ",".join(value)
    return re.findall(r"[^\s,;]+", text)


def _as_browsers_spell_it(origin: str) -> str:
    origin = origin.lower().removesuffix("/")
    if not re.fullmatch(r"[a-z][\w+.-]*://([\w.-]+|\[[\da-f:]+\])(:\d+)?", origin):
        raise ValueError("Input should be a scheme and a host, such as https://ide.example.com")
    return origin.removesuffix({"http": ":80", "https": ":443"}.get(origin.partition(":")[0], ""))


class Settings(BaseModel):
    """A server's settings. None leaves a value to be chosen for the machine and the model."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    model: str | None = None
    host: str = "127.0.0.1"
    port: int = Field(default=5000, ge=0, le=65535)
    threads: int | None = Field(default=None, ge=1, le=512)
    context: int | None = Field(default=None, ge=32, le=2**20)
    slots: int | None = Field(default=None, ge=1, le=64)
    device: Literal["auto", "cpu", "gpu"] = "auto"
    engine: Literal["embedded", "triton", "openai"] = "embedded"
    family: str | None = None
    upstream: str | None = None  # replicas are separated by commas
    upstream_key: SecretStr | None = None
    upstream_ca: Path | None = None
    tokenizer: str | None = None
    # In ms; 0 is no limit.
    latency_budget: int = Field(default=DEFAULT_LATENCY_BUDGET_MS, ge=0, le=600_000)
    without: frozenset[Optimization] = frozenset()
    min_confidence: float = Field(default=DEFAULT_MIN_CONFIDENCE, ge=0, le=1)
    disable_language: frozenset[str] = frozenset()
    commit_messages: bool = False
    keys_file: Path | None = None
    no_keys: bool = False  # start without the keys that the server had before
    allow_anonymous: bool = False
    allow_origin: frozenset[str] = frozenset()
    rate_limit: int = Field(default=0, ge=0)  # requests a minute for each caller; 0 is no limit
    max_requests: int = Field(default=64, ge=1)  # open at once for each caller
    max_jobs: int | None = Field(default=None, ge=1)
    max_queue: int = Field(default=256, ge=1, le=4096)
    deadline: float = Field(default=300, ge=0, le=86_400)  # seconds; 0 is no limit
    published_on: IPvAnyAddress | None = None  # in a container: the address that the host shows
    cache_dir: Path = Field(default_factory=cache_folder)
    workspace: tuple[Path, ...] = ()  # in a variable, they are separated as in PATH
    unload_after: float = Field(default=0, ge=0, le=525_600)  # minutes; 0 is never

    @property
    def upstreams(self) -> list[str]:
        return list(dict.fromkeys(_split(self.upstream or "")))

    @property
    def optimizations(self) -> frozenset[Optimization]:
        return ALL_OPTIMIZATIONS - self.without

    @field_validator("upstream", mode="before")
    @classmethod
    def _join_repeated_flag(cls, value: object) -> object:
        return ",".join(value) if isinstance(value, (list, tuple)) else value

    @field_validator("without", mode="before")
    @classmethod
    def _skip_unknown_names(cls, value: str | list[str]) -> set[str]:
        """Stored settings may name an optimization that has since been removed."""
        names = {name.lower() for name in _split(value)}
        for name in sorted(names - ALL_OPTIMIZATIONS):
            known = ", ".join(sorted(ALL_OPTIMIZATIONS))
            logger.warning("--without: %r is skipped, as it is none of %s.", name, known)
        return names & ALL_OPTIMIZATIONS

    @field_validator("disable_language", mode="before")
    @classmethod
    def _read_languages(cls, value: str | list[str]) -> frozenset[str]:
        return frozenset(name.lower().lstrip("*.") for name in _split(value)) - {""}

    @field_validator("allow_origin", mode="before")
    @classmethod
    def _read_origins(cls, value: str | list[str]) -> frozenset[str]:
        return frozenset(map(_as_browsers_spell_it, _split(value)))

    @field_validator("published_on", mode="before")
    @classmethod
    def _drop_brackets(cls, value: str) -> str:
        return value.strip("[]")

    @field_validator("device", "engine", mode="before")
    @classmethod
    def _ignore_case(cls, value: str) -> str:
        return value.lower()

    @field_validator("family")
    @classmethod
    def _check_family(cls, name: str) -> str:
        if name.lower() not in FAMILY_NAMES:
            raise ValueError(f"Input should be one of {', '.join(FAMILY_NAMES)}")
        return name.lower()

    @field_validator("cache_dir", "upstream_ca", "keys_file")
    @classmethod
    def _read_path(cls, path: Path) -> Path:
        return _expand_home(path)

    @field_validator("workspace", mode="before")
    @classmethod
    def _split_as_path(cls, value: object) -> object:
        return [*filter(None, value.split(os.pathsep))] if isinstance(value, str) else value

    @field_validator("workspace")
    @classmethod
    def _find_folders(cls, given: tuple[Path, ...]) -> tuple[Path, ...]:
        folders = [Path(os.path.realpath(_expand_home(folder))) for folder in given]
        if missing := next(filterfalse(os.path.isdir, folders), None):
            raise ValueError(f"There is no folder at {missing}")
        return tuple(dict.fromkeys(folders))


def load_settings(
    flags: Mapping[str, object],
    env_file: Path | None = None,
    *,
    variables: Mapping[str, str] | None = None,
) -> Settings:
    """Read the flags, then `variables` or the environment, then the settings file.

    The default file is the current folder's, if it has one of ours, and otherwise the user's.
    """
    file = env_file or find_settings_file(Path())
    sources = Sources(
        variables=os.environ if variables is None else variables,
        file=file,
        saved=read_env_file(file) if file else {},
    )
    _warn_of_typos(sources.variables, "the environment")
    _warn_of_typos(sources.saved, str(file))
    flags = {name: value for name, value in flags.items() if value not in (None, (), [])}
    values, origins = _stored_values(sources)
    values |= flags
    origins |= {name: flag_of(name) for name in flags}
    try:
        settings = Settings.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        message = fault["msg"].removeprefix("Value error, ")
        raise SetupError(f"{origins[str(fault['loc'][0])]}: {message}.") from None

    # A stored setting may be meant for another day's engine, but a flag is meant for this one.
    for name in sorted({*flags, *(values.keys() & {"upstream"} if "engine" not in values else ())}):
        if settings.engine not in (engines := _ENGINES_OF_FLAG.get(name, [settings.engine])):
            raise SetupError(f"{origins[name]} is for --engine {' or '.join(engines)}.")
    return settings


def _stored_values(sources: Sources) -> tuple[dict[str, object], dict[str, str]]:
    """Return each setting's value and its origin. FauxPilot's TRITON_HOST comes last."""
    values: dict[str, object] = {}
    if host := sources.get("TRITON_HOST"):
        host = f"[{host}]" if ":" in host and "[" not in host else host
        values = {"engine": "triton", "upstream": f"{host}:{sources.get('TRITON_PORT') or 8001}"}
    origins = dict.fromkeys(values, "TRITON_HOST")
    for name in Settings.model_fields:
        if found := sources.find(*PORT_KEYS if name == "port" else [key_of(name)]):
            values[name], origins[name] = anchor(name, found.value, found.folder), found.origin
    return values, origins


def _warn_of_typos(variables: Mapping[str, str], place: str) -> None:
    for key in variables:
        name = key.upper().removeprefix(PREFIX).lower()
        is_read = key == key_of(name) and name in Settings.model_fields
        if key.upper().startswith(PREFIX) and is_setting(key.upper()) and not is_read:
            for meant in get_close_matches(name, Settings.model_fields, n=1, cutoff=0.75):
                logger.warning("%s in %s is no setting; %s is.", key, place, key_of(meant))

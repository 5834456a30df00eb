"""Settings: flags beat the environment, which beats `.env`."""

import logging
import os
import re
from collections.abc import Mapping
from difflib import get_close_matches
from itertools import filterfalse
from pathlib import Path
from typing import Any, Literal

from platformdirs import user_cache_path
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    IPvAnyAddress,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
)

from copilot_proxy.catalogue import FAMILY_NAMES, find_entry
from copilot_proxy.config.envfile import read_env_file
from copilot_proxy.config.optimizations import (
    ALL_OPTIMIZATIONS,
    DEFAULT_LATENCY_BUDGET_MS,
    DEFAULT_MIN_CONFIDENCE,
    Optimization,
)
from copilot_proxy.errors import SetupError

logger = logging.getLogger(__name__)

PREFIX = "COPILOT_PROXY_"
_ENGINES_OF_FLAG = {
    **dict.fromkeys(["threads", "slots", "device", "unload_after"], ("embedded",)),
    **dict.fromkeys(["upstream", "tokenizer"], ("triton", "openai")),
    "upstream_ca": ("openai",),
    "max_jobs": ("triton", "openai"),
}
_FAUXPILOTS_KEYS = "TRITON_HOST", "TRITON_PORT", "API_EXTERNAL_PORT"
_PATHS, _NAMES_OR_PATHS = ("cache_dir", "keys_file", "upstream_ca"), ("model", "tokenizer")


def is_setting(key: str) -> bool:
    """Whether the server reads this variable."""
    name = key.removeprefix(PREFIX).lower()
    return key in _FAUXPILOTS_KEYS or (key.startswith(PREFIX) and name in Settings.model_fields)


def anchor(name: str, value: Any, folder: Path) -> Any:
    """A setting as it was typed in `folder`, in a form that means the same elsewhere."""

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


def _default_cache_dir() -> Path:
    # Models that are already in Linux's place stay in use, on macOS too.
    xdg = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "copilot-proxy"
    has_models = os.path.isdir(xdg / "models")  # noqa: PTH112 (Path's raises if it may not look)
    return xdg if has_models else user_cache_path("copilot-proxy", appauthor=False)


def _expand_home(path: Path) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises for an unknown user)


def _split(value: str | list[str]) -> list[str]:
    """A repeated flag gives a list, and each of its values may hold several names too."""
    text = value if isinstance(value, str) else ",".join(value)
    return text.replace(",", " ").split()


def _as_browsers_spell_it(origin: str) -> str:
    origin = origin.lower().removesuffix("/")
    if not re.fullmatch(r"[a-z][\w+.-]*://([\w.-]+|\[[\da-f:]+\])(:\d+)?", origin):
        raise ValueError("Input should be a scheme and a host, such as https://ide.example.com")
    return origin.removesuffix({"http": ":80", "https": ":443"}.get(origin.partition(":")[0], ""))


class Settings(BaseModel):
    """None leaves a value to be chosen for the machine and the model."""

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
    allow_anonymous: bool = False
    allow_origin: frozenset[str] = frozenset()
    rate_limit: int = Field(default=0, ge=0)  # requests a minute for each caller; 0 is no limit
    max_requests: int = Field(default=64, ge=1)  # open at once for each caller
    max_jobs: int | None = Field(default=None, ge=1)
    max_queue: int = Field(default=256, ge=1, le=4096)
    deadline: float = Field(default=300, ge=0, le=86_400)  # seconds; 0 is no limit
    published_on: IPvAnyAddress | None = None  # in a container: the address that the host shows
    cache_dir: Path = Field(default_factory=_default_cache_dir)
    workspace: tuple[Path, ...] = ()  # in a variable, they are separated as in PATH
    unload_after: float = Field(default=0, ge=0, le=525_600)  # minutes; 0 is never

    @property
    def upstreams(self) -> list[str]:
        return list(dict.fromkeys(_split(self.upstream or "")))

    @property
    def optimizations(self) -> frozenset[Optimization]:
        return ALL_OPTIMIZATIONS - self.without

    levers = optimizations  # its other public name

    @field_validator("upstream", mode="before")
    @classmethod
    def _join_repeated_flag(cls, value: object) -> object:
        return ",".join(value) if isinstance(value, (list, tuple)) else value

    @field_validator("without", mode="before")
    @classmethod
    def _split_names(cls, value: object) -> object:
        return _split(value.lower()) if isinstance(value, str) else value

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


class _Layered(BaseSettings, Settings):
    """Apart from Settings, which holds what it is given and reads no environment."""

    model_config = SettingsConfigDict(
        env_prefix=PREFIX, case_sensitive=True, validate_default=False, enable_decoding=False
    )


class _Flags(InitSettingsSource):
    def origin(self, name: str) -> str:
        return f"--{name.replace('_', '-')}"


class _FauxPilotsTriton(InitSettingsSource):
    def __init__(self, *layers: Mapping[str, str]) -> None:
        variables = {key: value for layer in layers for key, value in layer.items() if value}
        host, port = variables.get("TRITON_HOST", ""), variables.get("TRITON_PORT", "8001")
        address = f"[{host}]:{port}" if ":" in host and "[" not in host else f"{host}:{port}"
        super().__init__(_Layered, {"engine": "triton", "upstream": address} if host else {})

    def origin(self, name: str) -> str:
        return "TRITON_HOST"


class _Variables(EnvSettingsSource):
    """Those of the environment or of `.env`. A blank one counts as unset."""

    def __init__(self, variables: Mapping[str, str], place: str, folder: Path = Path()) -> None:
        super().__init__(_Layered)
        _warn_of_typos(variables, place)
        self._place = place
        keys = [("port", "API_EXTERNAL_PORT")]
        keys += [(name, PREFIX + name.upper()) for name in Settings.model_fields]
        self._keys = {name: key for name, key in keys if variables.get(key, "").strip()}
        values = {name: variables[key].strip() for name, key in self._keys.items()}
        self.env_vars = {PREFIX + name: anchor(name, values[name], folder) for name in values}

    def origin(self, name: str) -> str:
        return f"{self._keys[name]} in {self._place}"


def load_settings(
    flags: Mapping[str, object],
    env_file: Path = Path(".env"),
    *,
    variables: Mapping[str, str] | None = None,
) -> Settings:
    """`variables` stand in for the environment. Paths in the file start from its folder."""
    variables = os.environ if variables is None else variables
    flags = {name: value for name, value in flags.items() if value not in (None, (), [])}
    saved = read_env_file(env_file)
    sources = (
        _Flags(_Layered, flags),
        _Variables(variables, "the environment"),
        _Variables(saved, str(env_file), env_file.parent),
        _FauxPilotsTriton(saved, variables),
    )

    class Loaded(_Layered):
        @classmethod
        def settings_customise_sources(
            cls, *_: Any, **__: Any
        ) -> tuple[PydanticBaseSettingsSource, ...]:
            return sources

    def origin(name: str) -> str:
        return next(source.origin(name) for source in sources if name in source())

    try:
        loaded = Loaded()
    except ValidationError as error:
        fault = error.errors()[0]
        message = fault["msg"].removeprefix("Value error, ")
        raise SetupError(f"{origin(str(fault['loc'][0]))}: {message}.") from None

    # A stored setting may be meant for another day's engine, but a flag is meant for this one.
    given = loaded.model_fields_set
    for name in sorted({*flags, *(given & {"upstream"} if "engine" not in given else ())}):
        if loaded.engine not in (engines := _ENGINES_OF_FLAG.get(name, [loaded.engine])):
            raise SetupError(f"{origin(name)} is for --engine {' or '.join(engines)}.")
    return Settings.model_construct(given, **dict(loaded))


def _warn_of_typos(variables: Mapping[str, str], place: str) -> None:
    for key in variables:
        name = key.removeprefix(PREFIX).lower()
        # These are for the commands that are clients.
        if key.startswith(PREFIX) and name not in {*Settings.model_fields, "api_key", "key", "url"}:
            for meant in get_close_matches(name, Settings.model_fields, n=1, cutoff=0.75):
                logger.warning("%s in %s is no setting; %s is.", key, place, PREFIX + meant.upper())

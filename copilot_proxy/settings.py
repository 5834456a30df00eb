"""Settings: flags beat the environment, which beats `.env`."""

import logging
import os
import re
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    IPvAnyAddress,
    SecretStr,
    ValidationError,
    field_validator,
)

from copilot_proxy.catalogue import FAMILY_NAMES
from copilot_proxy.envfile import read_env_file
from copilot_proxy.errors import SetupError
from copilot_proxy.optimizations import ALL_OPTIMIZATIONS, DEFAULT_LATENCY_BUDGET_MS, Optimization

logger = logging.getLogger(__name__)

PREFIX = "COPILOT_PROXY_"
_ENGINES_OF_FLAG = {
    **dict.fromkeys(["threads", "slots", "device"], ("embedded",)),
    **dict.fromkeys(["upstream", "tokenizer"], ("triton", "openai")),
    "upstream_ca": ("openai",),
    "max_jobs": ("triton", "openai"),
}


def _default_cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "copilot-proxy"


def _split(text: str) -> list[str]:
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
    port: int = Field(5000, ge=0, le=65535)
    threads: int | None = Field(None, ge=1, le=512)
    context: int | None = Field(None, ge=32, le=2**20)
    slots: int | None = Field(None, ge=1, le=64)
    device: Literal["auto", "cpu", "gpu"] = "auto"
    engine: Literal["embedded", "triton", "openai"] = "embedded"
    family: str | None = None
    upstream: str | None = None  # replicas are separated by commas
    upstream_key: SecretStr | None = None
    upstream_ca: Path | None = None
    tokenizer: str | None = None
    latency_budget: int = Field(DEFAULT_LATENCY_BUDGET_MS, ge=0, le=600_000)  # ms; 0 is no limit
    without: frozenset[Optimization] = frozenset()
    keys_file: Path | None = None
    allow_anonymous: bool = False
    allow_origin: frozenset[str] = frozenset()
    rate_limit: int = Field(0, ge=0)  # requests a minute for each caller; 0 is no limit
    max_requests: int = Field(64, ge=1)  # open at once for each caller
    max_jobs: int | None = Field(None, ge=1)
    max_queue: int = Field(256, ge=1, le=4096)
    deadline: float = Field(300, ge=0, le=86_400)  # seconds; 0 is no limit
    published_on: IPvAnyAddress | None = None  # in a container: the address that the host shows
    cache_dir: Path = Field(default_factory=_default_cache_dir)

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

    @field_validator("allow_origin", mode="before")
    @classmethod
    def _read_origins(cls, value: str | list[str]) -> frozenset[str]:
        origins = _split(value if isinstance(value, str) else ",".join(value))
        return frozenset(map(_as_browsers_spell_it, origins))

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
    def _expand_home(cls, path: Path) -> Path:
        return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises for an unknown user)


class _Given(NamedTuple):
    value: object
    origin: str


def load_settings(flags: Mapping[str, object], env_file: Path = Path(".env")) -> Settings:
    layers = {str(env_file): read_env_file(env_file), "the environment": dict(os.environ)}
    given = _triton_as_in_fauxpilot(layers)
    for place, variables in layers.items():
        given |= _from_variables(variables, place)
    flags = {name: value for name, value in flags.items() if value not in (None, (), [])}
    given |= {name: _Given(value, f"--{name.replace('_', '-')}") for name, value in flags.items()}
    try:
        settings = Settings.model_validate({name: item.value for name, item in given.items()})
    except ValidationError as error:
        fault = error.errors()[0]
        message = fault["msg"].removeprefix("Value error, ")
        raise SetupError(f"{given[str(fault['loc'][0])].origin}: {message}.") from None

    # A stored setting may be meant for another day's engine, but a flag is meant for this one.
    meant = {*flags, *(given.keys() & {"upstream"} if "engine" not in given else ())}
    for name in sorted(meant):
        if settings.engine not in (engines := _ENGINES_OF_FLAG.get(name, [settings.engine])):
            raise SetupError(f"{given[name].origin} is for --engine {' or '.join(engines)}.")
    return settings


def _from_variables(variables: Mapping[str, str], place: str) -> dict[str, _Given]:
    keys = {PREFIX + name.upper(): name for name in Settings.model_fields}
    _warn_of_typos(variables, place)
    return {
        name: _Given(value, f"{key} in {place}")
        for key, name in ({"API_EXTERNAL_PORT": "port"} | keys).items()
        if (value := variables.get(key, "").strip())
    }


def _warn_of_typos(variables: Mapping[str, str], place: str) -> None:
    for key in variables:
        name = key.removeprefix(PREFIX).lower()
        # These are for the commands that are clients.
        if key.startswith(PREFIX) and name not in {*Settings.model_fields, "api_key", "key", "url"}:
            for meant in get_close_matches(name, Settings.model_fields, n=1, cutoff=0.75):
                logger.warning("%s in %s is no setting; %s is.", key, place, PREFIX + meant.upper())


def _triton_as_in_fauxpilot(layers: Mapping[str, Mapping[str, str]]) -> dict[str, _Given]:
    variables = {key: value for layer in layers.values() for key, value in layer.items() if value}
    host, port = variables.get("TRITON_HOST"), variables.get("TRITON_PORT", "8001")
    if host is None:
        return {}
    address = f"[{host}]:{port}" if ":" in host and "[" not in host else f"{host}:{port}"
    return {"engine": _Given("triton", "TRITON_HOST"), "upstream": _Given(address, "TRITON_HOST")}

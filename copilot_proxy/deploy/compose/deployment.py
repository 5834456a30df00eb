"""Turns the settings into the variables that docker-compose.yaml reads."""

import os
from dataclasses import dataclass
from pathlib import Path

from converter.hub_client import is_repo_id
from copilot_proxy.catalogue import find_entry
from copilot_proxy.config.envfile import PREFIX
from copilot_proxy.config.sources import CHECKOUT, flag_of
from copilot_proxy.deploy.compose.access import access_variables
from copilot_proxy.deploy.compose.command import project_variables
from copilot_proxy.deploy.compose.images import FASTERTRANSFORMER, build_targets
from copilot_proxy.deploy.compose.mounts import hub_cache_mount, in_container
from copilot_proxy.deploy.compose.repository import Repository, is_repository, read_repository
from copilot_proxy.deploy.compose.vllm import vllm_variables
from copilot_proxy.deploy.config import PROXY_SERVICES, Config
from copilot_proxy.deploy.gpus.inventory import Gpu, find_gpus
from copilot_proxy.deploy.gpus.placement import device_ids, select_gpus
from copilot_proxy.errors import SetupError
from copilot_proxy.network.ports import own_address
from copilot_proxy.settings import load_settings

# Settings that reach the server in the container as they are; docker-compose.yaml lists them too.
_ALWAYS_FORWARDED = (
    *("CONTEXT", "FAMILY", "LATENCY_BUDGET", "WITHOUT", "ALLOW_ANONYMOUS", "ALLOW_ORIGIN"),
    *("RATE_LIMIT", "MAX_REQUESTS", "MAX_QUEUE", "DEADLINE"),
    *("MIN_CONFIDENCE", "DISABLE_LANGUAGE", "COMMIT_MESSAGES"),
)
_FORWARDED = {
    "gpu": (*_ALWAYS_FORWARDED, "MAX_JOBS"),
    "cpu": (*_ALWAYS_FORWARDED, "THREADS", "SLOTS"),
    "vllm": (*_ALWAYS_FORWARDED, "MAX_JOBS", "UPSTREAM_KEY"),
}
_ALWAYS_TAKEN = ("HOST", "PORT", "ENGINE", "KEYS_FILE", "NO_KEYS", "WORKSPACE")
_OTHER_FLAGS = {
    "gpu": (*_ALWAYS_TAKEN, "TOKENIZER"),
    "cpu": (*_ALWAYS_TAKEN, "MODEL", "DEVICE"),
    "vllm": (*_ALWAYS_TAKEN, "MODEL"),
}
_ENGINES = {"gpu": "triton", "cpu": "embedded", "vllm": "openai"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Deployment:
    profile: str
    variables: dict[str, str]
    # None when Compose starts no Triton.
    repository: Repository | None = None
    gpus: tuple[Gpu, ...] = ()

    @property
    def service(self) -> str:
        return PROXY_SERVICES[self.profile]


def plan_deployment(config: Config, profile: str) -> Deployment:
    _refuse_other_flags(config, profile)
    if config.port == 0:
        raise SetupError("Docker needs a fixed port, not 0.")
    address = own_address(config.host)
    variables = project_variables(config.saved) | _forwarded(config, profile)
    variables |= access_variables(config) | {
        "COMPOSE_PROFILES": profile,
        PREFIX + "HOST": f"[{address}]" if ":" in address else address,
        PREFIX + "PORT": str(config.port),
        # Compose cannot leave a mount out, so with no model to mount it gets a harmless folder.
        "MODEL_DIR": str(CHECKOUT / "docker"),
    }
    if profile == "cpu":
        return Deployment(profile=profile, variables=variables | _embedded_variables(config))
    if profile == "vllm":
        return Deployment(profile=profile, variables=variables | vllm_variables(config))
    if upstream := _triton_elsewhere(config):
        variables |= {"TRITON_UPSTREAM": upstream, "TRITON_TOKENIZER": _tokenizer(config, None)}
        return Deployment(profile=profile, variables=variables)

    repository = read_repository(model_directory(config))
    ids, present = device_ids(config, repository), find_gpus()
    # FauxPilot left CUDA's own order, so its GPUS must go on meaning the same cards.
    by_bus = not config.from_fauxpilot
    gpus = select_gpus(ids, present, by_bus=by_bus) if present else []
    variables |= hub_cache_mount(config) | {
        "MODEL_DIR": str(repository.path),
        "GPUS": ",".join(ids),
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID" if by_bus else "FASTEST_FIRST",
        "TRITON_IMAGE": repository.image.name,
        "TRITON_TOKENIZER": _tokenizer(config, repository),
        "TRITON_UPSTREAM": "triton:8001",
    }
    if repository.image is FASTERTRANSFORMER:
        variables["TRITON_SM"] = build_targets([gpu.capability for gpu in gpus])
    return Deployment(profile=profile, variables=variables, repository=repository, gpus=tuple(gpus))


def model_directory(config: Config) -> Path:
    path = config.path("MODEL_DIR")
    if path is None:
        raise SetupError("The Triton stack needs MODEL_DIR. Run ./setup.sh.")
    # In FauxPilot's config.env, MODEL_DIR is the folder above the model's.
    inner = path / f"{config.get('MODEL')}-{config.get('NUM_GPUS')}gpu"
    return inner if config.from_fauxpilot and not is_repository(path) and inner.is_dir() else path


def _refuse_other_flags(config: Config, profile: str) -> None:
    allowed = {PREFIX + name for name in (*_FORWARDED[profile], *_OTHER_FLAGS[profile])}
    allowed.discard(PREFIX + "UPSTREAM_KEY")  # a flag would show it in the list of processes
    if others := sorted(config.flags.keys() - allowed):
        hint = " Add --engine embedded to serve without Docker." if profile != "cpu" else ""
        raise SetupError(f"The {profile} stack in Docker does not take {flag_of(others[0])}.{hint}")


def _forwarded(config: Config, profile: str) -> dict[str, str]:
    values = {name: config.get(PREFIX + name) for name in _FORWARDED[profile]}
    # Checked here, since Compose would restart a container that refuses them without end.
    flags = {name.lower(): value for name, value in values.items()}
    load_settings(flags | {"engine": _ENGINES[profile]}, Path(os.devnull))
    return {PREFIX + name: value or "" for name, value in values.items()}


def _embedded_variables(config: Config) -> dict[str, str]:
    if (config.get(PREFIX + "DEVICE") or "").lower() == "gpu" or config.engine != "embedded":
        raise SetupError("The cpu stack runs the embedded engine on the CPU. Run ./setup.sh.")
    model = config.get(PREFIX + "MODEL") or ""
    path = None if not model or find_entry(model) else config.path(PREFIX + "MODEL")
    if path and path.exists():
        folder = path if path.is_dir() else path.parent
        return {"MODEL_DIR": str(folder), "EMBEDDED_MODEL": in_container(path, folder)}
    repo_id = model.partition(":")[0]
    if path and not ("/" in repo_id and is_repo_id(repo_id) and not repo_id.endswith(".gguf")):
        raise SetupError(f"{model} is not a file, a hub id or a name from `copilot-proxy models`.")
    return {"EMBEDDED_MODEL": model}


def _triton_elsewhere(config: Config) -> str | None:
    """Return TRITON_HOST:TRITON_PORT, or None if they only name this stack's own Triton."""
    host = (config.get("TRITON_HOST") or "triton").lower()
    if host in ("triton", "host.docker.internal"):
        return None
    try:
        own_address(host)
    except SetupError:
        return f"{f'[{host}]' if ':' in host else host}:{config.number('TRITON_PORT') or 8001}"
    return None


def _tokenizer(config: Config, repository: Repository | None) -> str:
    """Name the tokenizer as the proxy's container can reach it, or "" to let the proxy choose."""
    path = config.path(PREFIX + "TOKENIZER")
    if path is None and repository and repository.tokenizer:
        path = repository.path / repository.tokenizer
    if path is None or not path.exists():
        return config.get(PREFIX + "TOKENIZER") or ""
    if repository is None or not path.is_relative_to(repository.path):
        raise SetupError(f"The container cannot see {path}. Put it in MODEL_DIR, or give a hub id.")
    return in_container(path, repository.path)

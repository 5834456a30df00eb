"""Checks the machine and the stack in the order in which they would fail, and gives each fix."""

import importlib.util
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from converter.errors import ConversionError
from converter.manifest import read_manifest
from converter.verify import verify
from copilot_proxy.catalogue import FALLBACK_MODEL
from copilot_proxy.deploy.compose.access import is_open_to_all
from copilot_proxy.deploy.compose.command import Compose
from copilot_proxy.deploy.compose.deployment import Deployment, plan_deployment
from copilot_proxy.deploy.config import PREFIX, Config, settings_file
from copilot_proxy.deploy.doctor import docker_checks, network_checks
from copilot_proxy.deploy.doctor.gpu_checks import CannotTell, Check, gpu_checks
from copilot_proxy.deploy.doctor.upstream_checks import upstream_checks
from copilot_proxy.deploy.gpus.inventory import find_gpus
from copilot_proxy.deploy.hardware import default_model
from copilot_proxy.errors import SetupError
from copilot_proxy.model_store import ModelStore
from copilot_proxy.service.running import running_servers
from copilot_proxy.settings import Settings, load_settings


def diagnose(
    directory: Path, flags: list[str], url: str | None, api_key: str | None = None
) -> bool:
    """Prints a line for each check, and returns whether none failed."""
    if url:
        check = partial(network_checks.check_completion, _base(url), api_key)
        return _report(("Completion", check))
    # Every check runs, so that one round of fixes is enough.
    results = [_report(check) for check in _checks(Config.load(directory, flags), api_key)]
    return all(results)


def _report(check: Check) -> bool:
    name, run = check
    try:
        status, detail = "ok", run()
    except CannotTell as reason:
        status, detail = "skip", str(reason)
    except (SetupError, ConversionError) as problem:
        status, detail = "FAIL", str(problem)
    print(f"{status:4}  {name}: {detail}", flush=True)
    return status != "FAIL"


def _checks(config: Config, api_key: str | None) -> Iterator[Check]:
    if config.profile:
        yield from _docker_checks(config, config.profile)
    else:
        yield from _local_checks(config)
    yield "Port", partial(network_checks.check_port, config)
    yield "TLS", partial(network_checks.check_tls, for_docker=config.profile is not None)
    yield "Completion", partial(network_checks.check_completion, config.url, api_key)


def _local_checks(config: Config) -> Iterator[Check]:
    of_upstreams: list[Check] = []

    def check_settings() -> str:
        settings = _server_settings(config)
        if settings.engine != "embedded":
            of_upstreams.extend(upstream_checks(settings))
        return f"the {config.engine} engine on this machine, from {_origin(config)}"

    yield "Settings", check_settings
    yield from of_upstreams
    if config.engine == "embedded":
        yield "llama.cpp", _check_build
        yield "Model files", partial(_check_gguf, config)


def _docker_checks(config: Config, profile: str) -> Iterator[Check]:
    planned: list[Deployment] = []

    def check_settings() -> str:
        planned.append(plan_deployment(config, profile))
        is_open_to_all(config.host, planned[0].variables)
        return f"the {profile} stack in Docker, from {_origin(config)}"

    yield "Settings", check_settings
    yield "Docker", docker_checks.check_engine
    yield "Compose", docker_checks.check_compose
    if profile == "vllm":
        yield "Container toolkit", docker_checks.check_container_toolkit
    if not planned or (repository := planned[0].repository) is None:
        return
    try:
        container = Compose.find(planned[0].variables).container_of("triton")
    except SetupError:
        container = None
    yield "Container toolkit", docker_checks.check_container_toolkit
    yield from gpu_checks(planned[0], is_running=container is not None)
    yield "Shared memory", partial(docker_checks.check_shared_memory, container)
    yield "Model files", partial(_check_directory, repository.path)


def _check_build() -> str:
    if importlib.util.find_spec("llama_cpp") is None:
        raise SetupError("It is not installed. `copilot-proxy build-engine` builds it.")
    try:
        from copilot_proxy.engines.embedded.llama import has_gpu
    except (ImportError, OSError, RuntimeError) as error:
        raise SetupError(
            f"It does not load ({error}). Run `copilot-proxy build-engine --afresh`."
        ) from None
    if has_gpu():
        return "it runs on the GPU"
    unused = "".join(
        f"; `copilot-proxy build-engine` would use the {gpu.name}" for gpu in find_gpus()[:1]
    )
    return f"it runs on the CPU{unused}"


def _check_gguf(config: Config) -> str:
    path = _served_file(config) or _file_for_next_start(_server_settings(config))
    manifest = read_manifest(path.parent) if path.name == "model.gguf" else None
    if manifest:
        return _check_directory(path.parent)
    if importlib.util.find_spec("llama_cpp") is None:
        raise CannotTell("llama.cpp is needed to read it")
    from copilot_proxy.engines.embedded.preflight import check_model_file

    check_model_file(path)
    return f"{path} loads"


def _served_file(config: Config) -> Path | None:
    """That of the server on this port, whose flags may have overruled the settings."""
    if PREFIX + "MODEL" in config.flags:
        return None
    on_port = (each for each in running_servers() if urlsplit(each.url or "").port == config.port)
    return next((server.model_file for server in on_port), None)


def _file_for_next_start(settings: Settings) -> Path:
    store = ModelStore(settings.cache_dir)
    names = [settings.model] if settings.model else [default_model(settings).name, FALLBACK_MODEL]
    path = next(filter(None, map(store.find, names)), None)
    if path is None:
        raise CannotTell(f"{names[0]} is fetched at the first start")
    return path


def _check_directory(path: Path) -> str:
    verified = verify(path)
    return f"{verified.files} in {path}, checked by {verified.checked}"


def _server_settings(config: Config) -> Settings:
    flags = {key.removeprefix(PREFIX).lower(): value for key, value in config.flags.items()}
    return load_settings(flags, config.directory / ".env")


def _origin(config: Config) -> str:
    return str(settings_file(config.directory) or "the defaults")


def _base(url: str) -> str:
    return (url if "://" in url else f"http://{url}").rstrip("/").removesuffix("/v1")

"""Checks the machine and the stack in the order in which they would fail, and gives each fix."""

import importlib.util
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from converter.errors import ConversionError
from converter.manifest import read_manifest
from converter.verify import verify
from copilot_proxy.catalogue import FALLBACK_MODEL
from copilot_proxy.config.folders import config_folder
from copilot_proxy.config.sources import CHECKOUT, find_settings_file, flag_of, own_settings_file
from copilot_proxy.deploy import STARTED_MARK
from copilot_proxy.deploy.compose.access import is_open_to_all
from copilot_proxy.deploy.compose.command import Compose, is_stack_up
from copilot_proxy.deploy.compose.deployment import Deployment, plan_deployment
from copilot_proxy.deploy.compose.owner import stack_endpoint
from copilot_proxy.deploy.compose.workspaces import find_workspaces
from copilot_proxy.deploy.config import Config
from copilot_proxy.deploy.doctor import docker_checks, network_checks
from copilot_proxy.deploy.doctor.gpu_checks import CannotTell, Check, gpu_checks
from copilot_proxy.deploy.doctor.upstream_checks import upstream_checks
from copilot_proxy.deploy.gpus.inventory import find_gpus
from copilot_proxy.deploy.hardware import default_model
from copilot_proxy.errors import SetupError
from copilot_proxy.model_store import ModelStore
from copilot_proxy.network.client import Endpoint
from copilot_proxy.service.launch import Launch
from copilot_proxy.service.running import ServerRecord, port_to_listen_on, server_meant_by
from copilot_proxy.settings import Settings


def diagnose(flags: Mapping[str, Any], url: str | None, api_key: str | None = None) -> bool:
    """Print a line for each check, and return whether none failed."""
    if url:
        check = partial(network_checks.check_completion, Endpoint.named(url, api_key))
        return _report(("Completion", check))
    config = _config(flags)
    checks = _stack_checks(config, api_key) if config.profile else _local_checks(flags, api_key)
    # Every check runs, so that one round of fixes is enough.
    results = [_report(check) for check in checks]
    return all(results)


def _config(flags: Mapping[str, Any]) -> Config:
    """Return this folder's settings, or else those of the Docker stack that the checkout runs."""
    is_elsewhere = STARTED_MARK.exists() and not own_settings_file(Path.cwd())
    folder = CHECKOUT if is_elsewhere else Path.cwd()
    arguments = [f"{flag_of(name)}={value}" for name, value in flags.items()]
    return Config.load(folder, arguments, find_settings_file(folder))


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


def _local_checks(flags: Mapping[str, Any], api_key: str | None) -> Iterator[Check]:
    """Check the running server with its own settings, or else what `start` would start here."""
    launch = Launch.from_here(flags)
    try:
        settings = launch.settings()
        server = server_meant_by(settings, is_strict=bool({"host", "port"} & {*flags}))
        if server and server.launch:
            launch = server.launch.with_flags(launch.flags)
            settings = launch.settings()
        of_upstreams = [] if settings.engine == "embedded" else list(upstream_checks(settings))
    except SetupError as error:
        yield "Settings", partial(_raise, error)
        return
    origin = launch.env_file or find_settings_file(config_folder()) or "the defaults"
    yield "Settings", lambda: f"the {settings.engine} engine on this machine, from {origin}"
    if settings.engine == "embedded":
        yield "llama.cpp", _check_build
        yield "Kernels", partial(_check_kernels, server, settings)
        served = server.model_file if server and "model" not in flags else None
        yield "Model files", partial(_check_gguf, served, settings)
    yield from of_upstreams
    endpoint = server.endpoint(api_key) if server else None
    port = (server and urlsplit(str(server.url)).port) or port_to_listen_on(settings)
    yield from _api_checks(settings.host, port, endpoint, for_docker=False)


def _raise(error: SetupError) -> str:
    raise error


def _stack_checks(config: Config, api_key: str | None) -> Iterator[Check]:
    yield from _docker_checks(config, str(config.profile))
    endpoint = stack_endpoint(config, api_key) if is_stack_up(config) else None
    yield from _api_checks(config.host, config.port, endpoint, for_docker=True)


def _api_checks(
    host: str, port: int, endpoint: Endpoint | None, *, for_docker: bool
) -> Iterator[Check]:
    check_port = partial(network_checks.check_port, host, port, for_docker=for_docker)
    yield "Port", partial(check_port, is_ours=endpoint is not None)
    yield "TLS", partial(network_checks.check_tls, for_docker=for_docker)
    yield "Completion", partial(network_checks.check_completion, endpoint)


def _docker_checks(config: Config, profile: str) -> Iterator[Check]:
    planned: list[Deployment] = []

    def check_settings() -> str:
        planned.append(plan_deployment(config, profile))
        is_open_to_all(config.host, planned[0].variables)
        find_workspaces(config)
        return f"the {profile} stack in Docker, from {config.file or 'the defaults'}"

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
        raise SetupError("It is not built yet. `copilot-proxy build-engine` or `start` builds it.")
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


def _check_kernels(server: ServerRecord | None, settings: Settings) -> str:
    try:
        from copilot_proxy.engines.embedded.kernels.library import attach
        from copilot_proxy.engines.embedded.llama import has_gpu
    except (ImportError, OSError, RuntimeError):
        raise CannotTell("llama.cpp is needed to try them") from None
    if has_gpu() and settings.device != "cpu":
        raise CannotTell("ours are for the CPU")
    kernels = attach()
    if server and server.kernels not in (None, str(kernels)):
        raise CannotTell(f"the server runs {server.kernels}; from here it would run {kernels}")
    if kernels.instruction_set is None:
        raise CannotTell(f"it runs {kernels}")
    return f"it runs {kernels}"


def _check_gguf(served: Path | None, settings: Settings) -> str:
    path = served or _file_for_next_start(settings)
    manifest = read_manifest(path.parent) if path.name == "model.gguf" else None
    if manifest:
        return _check_directory(path.parent)
    if importlib.util.find_spec("llama_cpp") is None:
        raise CannotTell("llama.cpp is needed to read it")
    from copilot_proxy.engines.embedded.preflight import check_model_file

    check_model_file(path)
    return f"{path} loads"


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

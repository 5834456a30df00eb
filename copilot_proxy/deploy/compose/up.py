"""Starts the Docker stack."""

import logging
from contextlib import suppress
from pathlib import Path

from converter.verify import verify
from copilot_proxy.config.envfile import PREFIX
from copilot_proxy.config.files import make_private_folder
from copilot_proxy.deploy import RUN_DIR, STARTED_MARK
from copilot_proxy.deploy.compose.access import is_open_to_all, keys_file_of
from copilot_proxy.deploy.compose.command import Compose
from copilot_proxy.deploy.compose.deployment import Deployment, plan_deployment
from copilot_proxy.deploy.compose.engine import require_engine
from copilot_proxy.deploy.compose.owner import write_owner_file
from copilot_proxy.deploy.compose.workspaces import find_workspaces
from copilot_proxy.deploy.config import Config
from copilot_proxy.deploy.doctor.gpu_checks import gpu_warnings
from copilot_proxy.errors import SetupError
from copilot_proxy.network.ports import PortNeedsRoot, require_free_port
from copilot_proxy.service.keys_in_use import names_of, remember_keys_file

logger = logging.getLogger(__name__)

FAUXPILOT_UPGRADE = (
    "FauxPilot served the whole network with no key. This stack serves only this machine. To serve "
    "the network, run `copilot-proxy keys add NAME` and launch again, or put "
    f"{PREFIX}ALLOW_ANONYMOUS=true in the settings file to let everyone in."
)
OWNERS_WAY = "To draw on your workspaces, set up your editor with `copilot-proxy connect EDITOR`."
KEYS_WAY = "An editor draws on the workspaces of its key: `copilot-proxy keys grant` sets them."


def up(config: Config, *, detach: bool) -> int:
    """Return Compose's exit status."""
    if config.profile is None:
        raise SetupError("These settings name no Docker stack. Run ./setup.sh.")
    deployment = plan_deployment(config, config.profile)
    is_open = is_open_to_all(config.host, deployment.variables)
    workspaces = find_workspaces(config)
    owner_file = write_owner_file(make_private_folder(RUN_DIR), workspaces)
    compose = Compose.find(deployment.variables | {"OWNER_FILE": str(owner_file)})
    require_engine()
    if compose.container_of(deployment.service) is None:
        with suppress(PortNeedsRoot):
            require_free_port(config.host, config.port)
    if deployment.repository:
        # FasterTransformer loads a damaged model with only a warning, then answers garbage.
        verify(deployment.repository.path, quick=True)
    if hub_cache := deployment.variables.get("HF_CACHE_DIR"):
        # Made here, or Docker would make it as root.
        Path(hub_cache).mkdir(parents=True, exist_ok=True)
    _warn(config, deployment, is_open=is_open)

    remember_keys_file(names_of(config.port), keys_file_of(config))
    STARTED_MARK.write_text(deployment.variables.get("COMPOSE_PROJECT_NAME", ""))
    for folder in workspaces.folders:
        print(f"Mounting {folder}, read-only.", flush=True)
    if workspaces.of_owner:
        print(OWNERS_WAY if keys_file_of(config) is None else KEYS_WAY, flush=True)
    only_the_proxy = deployment.profile == "gpu" and deployment.repository is None
    status = compose.run(
        *("--profile", deployment.profile, "up", "--build", "--remove-orphans"),
        *(["--detach"] if detach else []),
        *(["--no-deps", deployment.service] if only_the_proxy else []),
    )
    if detach and status == 0:
        print(f"Started. The API will answer at {config.url}; ./shutdown.sh stops it.")
    return status


def _warn(config: Config, deployment: Deployment, *, is_open: bool) -> None:
    if is_open:
        logger.warning(
            "Warning: the API is published on %s, so anyone who can reach this machine can use it. "
            "Run `copilot-proxy keys add NAME` and launch again.",
            config.host,
        )
    elif config.from_fauxpilot and not (config.get(PREFIX + "HOST") or keys_file_of(config)):
        logger.warning(FAUXPILOT_UPGRADE)
    for warning in gpu_warnings(deployment):
        logger.warning("Warning: %s", warning)

"""Which server a command means. Any account may listen on a local port, so a port is no proof."""

from pathlib import Path

from copilot_proxy.config.sources import find_settings_file
from copilot_proxy.deploy.compose.command import is_stack_up
from copilot_proxy.deploy.compose.owner import stack_endpoint
from copilot_proxy.deploy.config import Config
from copilot_proxy.errors import SetupError
from copilot_proxy.network.client import Endpoint
from copilot_proxy.service.running import ServerRecord, server_meant_by
from copilot_proxy.settings import load_settings

NO_SERVER = (
    "No server of yours is running. `copilot-proxy start` starts one, and --url names another."
)


def find_endpoint(url: str | None, api_key: str | None) -> Endpoint:
    """Return the named server, or else the user's own: this folder's stack, or one that runs."""
    if url:
        return Endpoint.named(url, api_key)
    if (config := docker_config()) and is_stack_up(config):
        return stack_endpoint(config, api_key)
    if server := own_server():
        return server.endpoint(api_key)
    raise SetupError(NO_SERVER)


def own_server() -> ServerRecord | None:
    return server_meant_by(load_settings({}))


def docker_config() -> Config | None:
    """Return this folder's settings, if they name a Docker stack."""
    file = find_settings_file(Path.cwd())
    config = file and Config.load(Path.cwd(), file=file)
    return config if config and config.profile else None

"""Finds the container engine: Docker, or else podman, whose socket speaks Docker's API."""

import os
import shutil
from dataclasses import dataclass, field

from copilot_proxy.deploy.tools import output_of
from copilot_proxy.errors import SetupError

INSTALL = "Neither Docker nor podman is installed: https://docs.docker.com/engine/install/"
_START_DOCKER = (
    "Docker's engine does not answer. Start it (sudo systemctl start docker, or Docker Desktop), "
    "and let this user reach it (sudo usermod -aG docker $USER, then log in again)."
)
_START_PODMAN = (
    "podman's socket does not answer. Start it: systemctl --user enable --now podman.socket (as "
    "root, without --user), or podman machine start."
)
# Compose would otherwise build with BuildKit, which podman lacks.
_PODMANS_BUILDER = {"DOCKER_BUILDKIT": "0", "COMPOSE_BAKE": "false"}


@dataclass(frozen=True, slots=True)
class ContainerEngine:
    client: tuple[str, ...]  # the command that takes `inspect` and `info`
    version: str
    is_podman: bool = False
    variables: dict[str, str] = field(default_factory=dict)  # what Compose needs to use it

    def ask(self, *arguments: str) -> str:
        return (output_of(*self.client, *arguments) or "").strip()


def find_engine() -> ContainerEngine | None:
    """Return the engine that answers. `docker` may itself lead to podman, by DOCKER_HOST."""
    answer = output_of("docker", "version", "--format", "{{.Server.Version}} {{json .Server}}")
    version, _, details = (answer or "").strip().partition(" ")
    # The podman-docker package's `docker` is podman itself, which answers with no socket.
    if version and not (output_of("docker", "--version") or "").startswith("podman"):
        is_podman = "Podman" in details
        return ContainerEngine(
            ("docker",), version, is_podman, _PODMANS_BUILDER if is_podman else {}
        )
    if address := os.environ.get("DOCKER_HOST") or _podmans_socket():
        client = "podman", "--url", address
        if version := (output_of(*client, "version", "--format={{.Server.Version}}") or "").strip():
            return ContainerEngine(
                client, version, True, _PODMANS_BUILDER | {"DOCKER_HOST": address}
            )
    return None


def require_engine() -> ContainerEngine:
    """Compose's own error for a stopped engine names only a socket, so this gives the fix."""
    if engine := find_engine():
        return engine
    fixes = {"docker": _START_DOCKER, "podman": _START_PODMAN}
    found = [fix for program, fix in fixes.items() if shutil.which(program)]
    raise SetupError(" Or: ".join(found) or INSTALL)


def _podmans_socket() -> str | None:
    # On macOS and Windows, `info` gives the path inside podman's virtual machine.
    for question in (
        ("info", "--format={{.Host.RemoteSocket.Path}}"),
        ("machine", "inspect", "--format={{.ConnectionInfo.PodmanSocket.Path}}"),
    ):
        path = (output_of("podman", *question) or "").strip().removeprefix("unix://")
        if path and os.path.exists(path):  # noqa: PTH110 (Path's raises if it may not look)
            return f"unix://{path}"
    return None

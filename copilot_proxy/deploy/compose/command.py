"""Runs Docker Compose, in either spelling, with settings that we have already read."""

import os
import shutil
import signal
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass

from copilot_proxy.config.sources import CHECKOUT
from copilot_proxy.deploy.compose.engine import INSTALL, find_engine, require_engine
from copilot_proxy.deploy.config import PROFILES, PROXY_SERVICES, Config
from copilot_proxy.deploy.gpus.inventory import version_of
from copilot_proxy.deploy.tools import output_of
from copilot_proxy.errors import SetupError

# The first with profiles and GPU reservations.
OLDEST_VERSION = (1, 28)
_INSTALL = "Install the Compose plug-in: https://docs.docker.com/compose/install/"


@dataclass(frozen=True, slots=True)
class Compose:
    command: tuple[str, ...]
    version: str
    variables: Mapping[str, str]

    @classmethod
    def find(cls, variables: Mapping[str, str]) -> "Compose":
        for command in (("docker", "compose"), ("docker-compose",)):
            version = (output_of(*command, "version", "--short") or "").strip()
            # Some distributions' builds report no number.
            if version and () < version_of(version) < OLDEST_VERSION:
                raise SetupError(f"Compose {version} is too old; GPUs need 1.28. {_INSTALL}")
            if version:
                engine = find_engine()
                return cls(command, version, {**variables, **(engine.variables if engine else {})})
        if not (shutil.which("docker") or shutil.which("podman")):
            raise SetupError(INSTALL)
        raise SetupError(f"Neither `docker compose` nor `docker-compose` works. {_INSTALL}")

    def run(self, *arguments: str) -> int:
        # Ctrl-C reaches Compose too, which then needs time to stop the containers.
        previous = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            return self._call(arguments, capture=False).returncode
        finally:
            signal.signal(signal.SIGINT, previous)

    def container_of(self, service: str) -> str | None:
        answer = self._call(("ps", "-q", service), capture=True)
        return next(iter(answer.stdout.split()), None) if answer.returncode == 0 else None

    def down(self) -> None:
        profiles = [word for profile in PROFILES for word in ("--profile", profile)]
        if self.run(*profiles, "down", "--remove-orphans"):
            require_engine()
            raise SetupError("Compose could not stop the stack.")

    def _call(
        self, arguments: tuple[str, ...], *, capture: bool
    ) -> "subprocess.CompletedProcess[str]":
        # Given an empty file, Compose cannot read .env in a way of its own.
        return subprocess.run(
            [*self.command, "--env-file", str(CHECKOUT / "docker" / "empty.env"), *arguments],
            cwd=CHECKOUT,
            env={**os.environ, **self.variables},
            capture_output=capture,
            text=True,
            check=False,
        )


def is_stack_up(config: Config) -> bool:
    try:
        compose = Compose.find(project_variables(config.saved))
    except SetupError:
        return False
    return compose.container_of(PROXY_SERVICES[str(config.profile)]) is not None


def project_variables(saved: Mapping[str, str]) -> dict[str, str]:
    """The settings in `.env` that are Compose's own, such as the project's name."""
    keys = (key for key in saved if key.startswith("COMPOSE_") and key not in os.environ)
    return {key: saved[key] for key in keys}

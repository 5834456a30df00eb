"""The real Compose and the linters."""

import json
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

from copilot_proxy.deploy.gpus.inventory import version_of
from copilot_proxy.deploy.tools import output_of
from tests.tools import FOLDER, PATH, from_conda_forge, install

_PLUGINS = ("/usr/libexec/docker/cli-plugins", "/usr/local/lib/docker/cli-plugins")


@cache
def compose():
    places = [*_PLUGINS, str(Path.home() / ".docker/cli-plugins"), PATH]
    found = shutil.which("docker-compose", path=os.pathsep.join(places))
    # Compose 1 cannot print its configuration as JSON.
    if found and version_of(output_of(found, "version", "--short") or "")[:1] != (1,):
        return found
    return from_conda_forge("docker-compose", "docker-compose>=2")


def resolved_services(folder, environment, *options):
    """The services as Compose itself reads them, with the `.env` in that folder."""
    command = [compose(), *options, "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, cwd=folder, env=environment))["services"]


@cache
def shellcheck():
    return shutil.which("shellcheck", path=PATH) or from_conda_forge("shellcheck", "shellcheck")


@cache
def dockerfile_linter():
    """The command line of the linter behind VS Code's Dockerfile support."""
    node = shutil.which("node", path=PATH) or from_conda_forge("node", "nodejs")
    script = FOLDER / "npm/node_modules/.bin/dockerfile-utils"
    if not script.exists():
        path = f"{Path(node).parent}{os.pathsep}{PATH}"
        npm = ["npm", "install", "--ignore-scripts", "--prefix", FOLDER / "npm"]
        install("dockerfile-utils", [*npm, "dockerfile-utils@0.16.3"], path)
    return [node, script, "lint"]

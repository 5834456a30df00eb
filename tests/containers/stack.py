"""A scratch clone, in which a test does what a user types."""

import os
import shutil
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import openai

from copilot_proxy.config.sources import CHECKOUT
from tests.containers.podman import own_network, run
from tests.servers import bearer, clean_environment

URL = "http://127.0.0.1:5123"  # in a network of the test's own
START_SECONDS = 600

# No GPU is there to reserve, and builds reach packages as this machine does.
_OVERRIDE = """
services:
  triton:
    deploy: !reset null
    build: {network: host}
  copilot_proxy: {build: {network: host}}
  embedded: {build: {network: host}}
  converter: {build: {network: host}}
"""


def copy_checkout(path):
    """Copy the checkout's files afresh. Only `.venv` is kept, so that it is installed once."""
    path.mkdir(exist_ok=True)
    for old in (entry for entry in path.iterdir() if entry.name != ".venv"):
        shutil.rmtree(old) if old.is_dir() else old.unlink()
    listing = "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"
    for name in run(*listing, cwd=CHECKOUT).split("\0"):
        if (CHECKOUT / name).is_file():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, path / name)
    (path / "docker-compose.override.yaml").write_text(_OVERRIDE)
    for certificate in Path("/usr/local/share/ca-certificates").glob("*.crt"):
        shutil.copy(certificate, path / "docker/certificates")


class Stack:
    def __init__(self, podman, path, programs, sockets):
        self.podman, self.path, self._sockets = podman, path, sockets
        search_path = f"{programs.folder}{os.pathsep}{os.environ['PATH']}"
        self.environment = clean_environment(
            PATH=search_path,
            PYTHON=sys.executable,
            PYTHONPATH="",
            DOCKER_BUILDKIT=0,
            DOCKER_CONFIG=programs.folder,
            **podman.variables,
        )

    def run(self, *command):
        return run(*map(str, command), cwd=self.path, env=self.environment)

    def command(self, *arguments):
        return self.run(".venv/bin/copilot-proxy", *arguments)

    def build(self, *services):
        """Build beforehand, where packages can be reached. launch.sh then finds every layer."""
        with self.podman.serving(self._sockets / "build") as self.environment["DOCKER_HOST"]:
            for service in services:
                self.run("docker-compose", "build", service)

    @contextmanager
    def engine(self):
        """Run podman in a network of its own, so that its bridges and ports touch nothing else."""
        with (
            own_network(),
            self.podman.serving(self._sockets / "run") as self.environment["DOCKER_HOST"],
            self.podman.checking_health(),
        ):
            try:
                yield
            finally:
                for container in self.containers():
                    print(self.podman("logs", "--tail=60", container))
                self.podman.clear()

    def containers(self, *filters):
        return self.podman("ps", "--all", "--format={{.Names}}", *filters).split()

    def wait_until_healthy(self):
        deadline = time.monotonic() + START_SECONDS
        while not self.containers() or self.containers() != self.containers("-f=health=healthy"):
            assert time.monotonic() < deadline, "The stack never became healthy."
            time.sleep(1)


def complete(prompt, max_tokens, key="any", *, retries=2):
    http = openai.DefaultHttpxClient(trust_env=False)
    with openai.OpenAI(
        base_url=f"{URL}/v1", api_key=key, http_client=http, max_retries=retries
    ) as client:
        answer = client.completions.create(
            model="codegen", prompt=prompt, max_tokens=max_tokens, temperature=0
        )
    return answer.choices[0].text


def workspaces(key):
    """Return how many files each workspace has that this key may use, once all are indexed."""
    deadline = time.monotonic() + START_SECONDS
    while True:
        reply = httpx.get(f"{URL}/workspaces", headers=bearer(key), trust_env=False, timeout=120)
        found = reply.raise_for_status().json()["workspaces"]
        if all(each["state"] == "ready" for each in found):
            return {each["name"]: each["files"] for each in found}
        assert time.monotonic() < deadline, found
        time.sleep(0.2)

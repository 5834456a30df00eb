import json
import subprocess

import httpx
import psutil
import pytest

from tests.quick import too_slow_for_quick
from tests.servers import COMMAND, clean_environment


class User:
    """Has a home of their own, and stands in a project."""

    def __init__(self, root):
        self.home, self.project = root / "my home", root / "project"
        self.config = self.home / ".config/copilot-proxy"
        self.state = self.home / ".state/copilot-proxy"
        self.config.mkdir(parents=True)
        self.project.mkdir()
        folders = {"XDG_CONFIG_HOME": self.config.parent, "XDG_STATE_HOME": self.state.parent}
        self.env = clean_environment(HOME=self.home, **folders)

    def spawn(self, *arguments, command=COMMAND, cwd=None, **variables):
        return subprocess.Popen(
            [*command, *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            cwd=cwd or self.project,
            env=self.env | {key: str(value) for key, value in variables.items()},
        )

    def run(self, *arguments, status=0, **options):
        with self.spawn(*arguments, **options) as process:
            output = process.communicate(timeout=300)[0]
        assert process.returncode == status, output
        return output

    def status(self, *flags):
        return json.loads(self.run("status", "--json", *flags))

    def servers(self):
        """Found without the records, which are under test."""
        return [
            child
            for child in psutil.process_iter(["cmdline", "cwd"])
            if child.info["cwd"] == str(self.config) and "daemon" in child.info["cmdline"]
        ]

    def complete(self, url, **options):
        body = {"prompt": "def add(a, b):", "max_tokens": 8, "temperature": 0}
        return httpx.post(f"{url}/v1/completions", json=body, timeout=300, **options)


@pytest.fixture
def user(tmp_path):
    too_slow_for_quick("servers in the background")
    user = User(tmp_path)
    yield user
    for server in user.servers():
        server.kill()

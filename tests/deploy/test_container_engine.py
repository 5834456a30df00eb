import pytest

from copilot_proxy.deploy.compose.command import Compose
from copilot_proxy.deploy.compose.engine import require_engine
from copilot_proxy.errors import SetupError


@pytest.fixture
def socket(programs, tmp_path, monkeypatch):
    """podman is installed. Its socket answers once this file exists."""
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    socket = tmp_path / "podman.sock"
    programs.add("podman", f"case $1 in info) echo {socket} ;; --url) echo 5.2.0 ;; esac")
    return socket


@pytest.mark.parametrize("docker", ["exit 127", "echo podman version 5.2.0"])
def test_compose_is_pointed_at_podmans_socket(programs, socket, docker):
    programs.prints("docker-compose", "2.29.1")
    programs.add("docker", f'test "$1" != compose || exit 1; {docker}')
    with pytest.raises(SetupError, match=r"enable --now podman\.socket"):
        require_engine()
    socket.touch()
    variables = Compose.find({}).variables
    assert (variables["DOCKER_HOST"], variables["DOCKER_BUILDKIT"]) == (f"unix://{socket}", "0")


def test_docker_is_preferred(programs, socket):
    socket.touch()
    programs.docker()
    assert (require_engine().version, Compose.find({}).variables) == ("28.2.2", {})

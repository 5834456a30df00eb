"""Real containers under podman. Images are kept in the user's cache folder between runs."""

import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock
from platformdirs import user_cache_path

from tests.containers.base_images import make_python_image
from tests.containers.podman import Podman, own_network
from tests.containers.stack import Stack, copy_checkout
from tests.deploy import tools
from tests.deploy.programs import Programs
from tests.quick import too_slow_for_quick

PROGRAMS = "podman", "runc", "debootstrap", "ip", "iptables", "catatonit"


@pytest.fixture(scope="session")
def podman():
    too_slow_for_quick("containers")
    if sys.platform != "linux" or os.geteuid() != 0:
        pytest.skip("The container tests need Linux and root")
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        pytest.skip(f"The container tests need {', '.join(missing)}, which .ci/run installs")
    folder = user_cache_path("copilot-proxy", ensure_exists=True) / "containers"
    folder.mkdir(exist_ok=True)
    with FileLock(folder / "lock"):
        podman = Podman(folder)
        _skip_unless_it_runs(podman, "info")
        with own_network():
            podman.clear()  # after a run that was killed
        podman("image", "prune", "--force", "--filter=until=168h")
        yield podman


@pytest.fixture(scope="session")
def python_image(podman):
    image = make_python_image(podman)
    _skip_unless_it_runs(podman, "run", "--rm", "--init", image, "true")
    return image


@pytest.fixture
def stack(podman, python_image, tmp_path):
    programs = Programs(tmp_path / "bin")
    (programs.folder / "podman").unlink()
    programs.add("docker-compose", f'exec {shlex.quote(tools.compose())} "$@"')
    copy_checkout(podman.folder / "checkout")
    with tempfile.TemporaryDirectory() as sockets:  # a socket's path must be short
        yield Stack(podman, podman.folder / "checkout", programs, Path(sockets))


def _skip_unless_it_runs(podman, *arguments):
    try:
        with own_network():
            podman(*arguments)
    except (OSError, AssertionError) as error:
        pytest.skip(f"This machine cannot run containers: {error}")

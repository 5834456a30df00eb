import shutil

import pytest

from tests.deploy.directories import checkpoint
from tests.quick import too_slow_for_quick
from tests.scripts.checkout import Checkout

__all__ = ["checkpoint"]


@pytest.fixture
def fresh(tmp_path):
    checkout = Checkout(tmp_path.resolve())
    checkout.create()
    return checkout


@pytest.fixture(scope="session")
def first_launch(tmp_path_factory):
    """One real first launch: its folder, a copy to restore that from, and what it printed."""
    too_slow_for_quick("installs with the real pip")
    folder = tmp_path_factory.mktemp("installed").resolve()
    checkout = Checkout(folder / "home")
    checkout.create()
    checkout.programs.add("nvcc", "exit 0")
    output = checkout.run(
        "launch.sh", "--model=some-model", BUILD_WAITS_FOR=str(checkout.home / "pulled")
    )
    return checkout.home, checkout.home.rename(folder / "copy"), output


@pytest.fixture
def installed(first_launch):
    home, copy, _ = first_launch
    shutil.copytree(copy, home, symlinks=True)
    checkout = Checkout(home)
    yield checkout
    shutil.rmtree(home)

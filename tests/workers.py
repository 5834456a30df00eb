"""Divides the tests between pytest-xdist's workers, so that each shared server starts once."""

import os

import pytest

# The fixtures that are slow to make, each with the group of tests that must share a worker for it.
GROUP_OF_FIXTURE = {
    "smollm2_triton": "triton",
    "triton_server": "triton",
    "fastertransformer_server": "fastertransformer",
    "smollm2_llama": "llama-server",
    "openai_server": "llama-server",
    "embedded_server": "embedded",
    "stand_ins": "stand-ins",
    "first_launch": "installer",
    "browser": "browser",
    "podman": "containers",
}
IS_SHARING_CORES = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")) > 1


def pytest_configure():
    if IS_SHARING_CORES:
        # OpenMP's threads spin while they wait for one that another worker has displaced.
        os.environ.setdefault("OMP_NUM_THREADS", "1")
        os.environ.setdefault("GOMP_SPINCOUNT", "300")


@pytest.hookimpl(tryfirst=True)  # before pytest-xdist reads the marks
def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.xdist_group(_group_of(item)))


def _group_of(item):
    # The contract's tests name their server in a parameter.
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    used = {*item.fixturenames, *(value for value in parameters if isinstance(value, str))}
    groups = (group for fixture, group in GROUP_OF_FIXTURE.items() if fixture in used)
    return next(groups, item.path.stem)

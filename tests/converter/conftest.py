import os
import shutil
import time
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import pytest

from converter import transfer
from tests.converter.checkpoints import build_checkpoint
from tests.converter.stub_hub import serving_hub


@pytest.fixture(scope="session")
def checkpoint_of(tmp_path_factory):
    """Checkpoints by kind, shared between tests: do not change them."""
    return cache(lambda kind: build_checkpoint(tmp_path_factory.mktemp(kind), kind))


@pytest.fixture
def copy_of(checkpoint_of, tmp_path):
    """A checkpoint whose folder the test may change."""

    def copy(kind):
        original = checkpoint_of(kind)
        return replace(original, folder=shutil.copytree(original.folder, tmp_path / "my model é"))

    return copy


@pytest.fixture
def out(tmp_path):
    return tmp_path / "my models" / "converted é"


@pytest.fixture
def stub(monkeypatch, tmp_path):
    """An empty cache, and a loopback hub in place of the real one."""
    for name in list(os.environ):
        if name.startswith("HF_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with serving_hub() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf home"))
        monkeypatch.setenv("HF_TOKEN", "hf_secret")
        clock = SimpleNamespace(sleep=hub.waits.append, time=time.time)
        monkeypatch.setattr(transfer, "time", clock)
        yield hub


@pytest.fixture
def free_space(monkeypatch):
    def set_to(size):
        usage = shutil.disk_usage(".")._replace(free=size)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)

    return set_to

import os

import pytest

from tests.deploy.directories import checkpoint
from tests.deploy.programs import Programs

__all__ = ["checkpoint"]


@pytest.fixture(autouse=True)
def _no_settings_of_the_developers(monkeypatch):
    ours = ("COPILOT_PROXY_", "COMPOSE_", "TRITON_", "MODEL", "GPUS", "NUM_GPUS", "API_EXTERNAL")
    ours += ("VLLM_", "KEYS_")
    for key in [key for key in os.environ if key.startswith(ours)]:
        monkeypatch.delenv(key)


@pytest.fixture
def programs(tmp_path, monkeypatch):
    programs = Programs(tmp_path / "bin")
    monkeypatch.setenv("PATH", f"{programs.folder}:/usr/bin:/bin")
    return programs

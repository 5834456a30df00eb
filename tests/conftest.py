"""Real models and servers, made once for the whole run."""

import asyncio
from types import SimpleNamespace

import pytest
import uvicorn.server
from hypothesis import settings
from platformdirs import user_config_path

from copilot_proxy.model_store import ModelStore
from copilot_proxy.settings import Settings
from tests.quick import too_slow_for_quick
from tests.servers import running_server

pytest_plugins = ["tests.engines.triton.fixtures", "tests.engines.upstream.fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _uvicorn_stops_promptly():
    """It naps twice for 0.1 s on its way out, and hundreds of tests each stop a server."""
    hurried = vars(asyncio) | {"sleep": lambda seconds: asyncio.sleep(seconds / 10)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(uvicorn.server, "asyncio", SimpleNamespace(**hurried))
        yield


PIPS_SETTINGS = user_config_path("pip")


def _use_new_folders(patch, tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    (folder / "config").mkdir()
    (folder / "config/pip").symlink_to(PIPS_SETTINGS)  # tests install what they need
    patch.setenv("XDG_CONFIG_HOME", str(folder / "config"))
    patch.setenv("XDG_STATE_HOME", str(folder / "state"))


@pytest.fixture(scope="session", autouse=True)
def _shared_servers_folders(tmp_path_factory):
    """No test reads the developer's workspaces, or adds to their statistics."""
    with pytest.MonkeyPatch.context() as patch:
        _use_new_folders(patch, tmp_path_factory)
        yield


@pytest.fixture(autouse=True)
def _own_folders(tmp_path_factory):
    """Commands act on the user's running servers, so no test may see another's."""
    with pytest.MonkeyPatch.context() as patch:
        _use_new_folders(patch, tmp_path_factory)
        yield


@pytest.fixture(scope="session")
def smollm2_gguf():
    too_slow_for_quick("models")
    return ModelStore(Settings().cache_dir).get("smollm2-135m").path


@pytest.fixture(scope="session")
def smollm2_tokenizer(smollm2_gguf):
    from copilot_proxy.engines.embedded.llama import LlamaModel

    return LlamaModel(smollm2_gguf, use_gpu=False).read_tokenizer()


@pytest.fixture(scope="session")
def embedded_server(smollm2_gguf):
    with running_server("--model", "smollm2-135m", "--context", 1024, "--slots", 3) as server:
        yield server


@pytest.fixture(scope="session")
def tiny_gguf(tmp_path_factory):
    """A random two-layer model, for tests of the machinery and not of the text."""
    from converter.convert import convert_to_gguf
    from tests.converter.checkpoints import build_checkpoint

    folder = tmp_path_factory.mktemp("tiny")
    build_checkpoint(folder / "checkpoint")
    return convert_to_gguf(str(folder / "checkpoint"), folder / "gguf", "fp32")


@pytest.fixture
def no_trials(monkeypatch):
    """On a slow machine, the watchdog's job would join the calls that a test counts."""
    monkeypatch.setattr("copilot_proxy.engines.watchdog.TICK_SECONDS", 1000)


@pytest.fixture
def anyio_backend():
    return "asyncio"

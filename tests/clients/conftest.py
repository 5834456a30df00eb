import subprocess

import pytest

from copilot_proxy.config.folders import config_folder
from tests.clients.lsp_client import language_server
from tests.quick import too_slow_for_quick
from tests.scripted import ScriptedEngine, serving
from tests.servers import COMMAND, clean_environment


@pytest.fixture
def not_quick():
    too_slow_for_quick("all but the main tests of the language server")


@pytest.fixture
def engine():
    return ScriptedEngine("1")


@pytest.fixture
def server(engine):
    with serving(engine) as server:
        yield server


@pytest.fixture
def editor(server):
    with language_server(server.url) as editor:
        yield editor


@pytest.fixture
def new_user(tmp_path, monkeypatch):
    """Has no workspace and no server. One that an editor starts takes any free port."""
    for name in "XDG_CONFIG_HOME", "XDG_STATE_HOME":
        monkeypatch.setenv(name, str(tmp_path / name))
    config_folder().mkdir(parents=True)
    (config_folder() / ".env").write_text("COPILOT_PROXY_PORT=0\n")


@pytest.fixture
def own_server(new_user, smollm2_gguf):
    """Runs a command on the server that the user's editors start. It has a real model."""
    with (config_folder() / ".env").open("a") as settings:
        print(f"COPILOT_PROXY_MODEL='{smollm2_gguf}'", file=settings)
        print("COPILOT_PROXY_THREADS=1\nCOPILOT_PROXY_CONTEXT=1024", file=settings)

    def run(*arguments):
        command, env = [*COMMAND, *arguments], clean_environment()
        return subprocess.run(command, cwd=config_folder(), env=env, capture_output=True, text=True)

    yield run
    run("stop")

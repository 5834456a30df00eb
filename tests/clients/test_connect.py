import json
import socket
import subprocess
import sys
import tomllib
from pathlib import Path

import httpx
import pytest
import yaml

from copilot_proxy.access.keys import add_key
from copilot_proxy.clients.connect import list_editors, settings_for
from copilot_proxy.editor_setups.setups import setups
from copilot_proxy.errors import SetupError
from copilot_proxy.network.client import completions_url
from tests.clients.lsp_client import language_server
from tests.scripted import ScriptedEngine, serving
from tests.servers import COMMAND, clean_environment

ODD = 'it\'s "é" \\ $(x) `y` $key'
NO_PROXY = {"NO_PROXY": "*", "no_proxy": "*"}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A server that has keys, and one of them."""
    path = tmp_path_factory.mktemp("keys") / "keys.json"
    key = add_key(path, "alice")
    with serving(ScriptedEngine("hello", name=ODD), keys_file=path) as server:
        yield server.url, key


def as_json(settings):
    return json.loads(settings.partition("\n\n")[2])


@pytest.mark.parametrize(("name", "shell"), [("curl", "sh"), ("openai", sys.executable)])
def test_what_is_printed_runs_as_it_is(guarded, name, shell):
    command = [shell, "-c", settings_for(name, *guarded)]
    assert "hello" in subprocess.check_output(command, env=clean_environment(**NO_PROXY), text=True)


def test_clients_with_no_setting_for_a_key_get_a_url_that_works(guarded):
    copilot = as_json(settings_for("Copilot", *guarded))["github.copilot.internal.completionsUrl"]
    zed = as_json(settings_for("zed", *guarded))["edit_predictions"]["open_ai_compatible_api"]
    assert zed["model"] == ODD
    for url in (f"{copilot}/v1/engines/codegen/completions", zed["api_url"]):
        assert httpx.post(url, json={"prompt": "x"}, trust_env=False).status_code == 200
        assert settings_for("zed", url, None) == settings_for("zed", *guarded)


def test_a_missing_key_gets_a_placeholder_and_a_wrong_one_an_error(guarded):
    url, _ = guarded
    settings = settings_for("jetbrains", url, None)
    assert tomllib.loads(settings)["server"] == {"endpoint": url, "token": "YOUR_KEY"}
    assert "copilot-proxy keys add" in settings
    with pytest.raises(SetupError, match="refuses this key"):
        settings_for("jetbrains", url, "wrong")


def test_the_language_server_sends_its_key_and_says_when_it_needs_one(guarded):
    url, key = guarded
    for env, num_items in [({"COPILOT_PROXY_API_KEY": key}, 1), ({}, 0)]:
        with language_server(url, **env) as editor:
            editor.open("a.py", "x = ")
            assert len(editor.items("a.py", 0, 4)) == num_items
    [message] = editor.messages
    assert "needs a valid key. Set COPILOT_PROXY_API_KEY" in message


def test_a_server_that_is_down_is_described_by_its_settings(tmp_path):
    (tmp_path / ".keys").mkdir()
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
        (tmp_path / ".env").write_text(f"COPILOT_PROXY_PORT={port}\n")
        command = [*COMMAND, "connect", "continue"]
        result = subprocess.run(
            command, cwd=tmp_path, env=clean_environment(), capture_output=True, text=True
        )
    [model] = yaml.safe_load(result.stdout)["models"]
    assert (model["apiBase"], model["apiKey"]) == (f"http://127.0.0.1:{port}/v1", "YOUR_KEY")
    assert "`copilot-proxy start` starts one" in result.stderr


def test_a_server_without_keys_gets_no_line_about_them():
    known = setups("https://[::1]/ai", model=ODD)
    assert yaml.safe_load(known["continue"].text)["models"][0]["name"] == ODD
    assert tomllib.loads(known["jetbrains"].text)["server"] == {"endpoint": "https://[::1]/ai"}
    assert "API_KEY" not in known["neovim"].text
    assert known["twinny"].text.split()[-7:] == [
        *("Hostname:", "[::1]", "Port:", "443", "API", "path:", "/ai/v1/completions")
    ]


def test_an_unknown_editor_is_told_the_known_ones():
    with pytest.raises(SetupError, match=r"'ed'\. Choose vscode, copilot, "):
        settings_for("ed", None, None)
    assert all(f"  {name} " in list_editors() for name in setups("http://127.0.0.1"))


@pytest.mark.parametrize("url", ["ftp://x", "::", "127.0.0.1:99999", "127.0.0.1:-1", "a..b"])
def test_an_impossible_url_is_refused_before_any_call(url):
    with pytest.raises(SetupError, match="--url must look like"):
        completions_url(url)


def test_settings_name_a_program_that_needs_no_path_where_that_can_be_known(monkeypatch):
    def helix(url, **how):
        return tomllib.loads(setups(url, **how)["helix"].text)["language-server"]["copilot-proxy"]

    monkeypatch.setenv("PATH", "")
    own = helix("http://127.0.0.1:5000", is_found_by_editors=True)
    assert Path(own["command"]).is_file()
    assert own["args"] == ["lsp", "--menu"]
    assert helix("https://ai.example.com") == {
        "command": "copilot-proxy",
        "args": ["lsp", "--url", "https://ai.example.com", "--menu"],
    }
    monkeypatch.setenv("COPILOT_PROXY_PUBLISHED_ON", "127.0.0.1")
    assert helix("http://127.0.0.1:5000")["command"] == "copilot-proxy"


def test_copilots_settings_warn_against_a_workspace(guarded):
    prose = settings_for("copilot", *guarded).replace("\n// ", " ")
    assert "ignores it in a workspace's settings, and your code then goes to GitHub" in prose

"""What the owner, a key and anyone else are given, with real processes under two accounts."""

import json
import shutil
import socket
import stat
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from copilot_proxy.access import peers
from copilot_proxy.access.keys import add_key, set_workspaces
from copilot_proxy.config.folders import config_folder, state_folder
from copilot_proxy.config.workspaces import add_workspace, index_path
from copilot_proxy.service.running import find_server
from tests.access.accounts import as_other_account, request_as_other_account
from tests.clients.lsp_client import language_server
from tests.project.folders import in_editor, wait_until_ready, write
from tests.quick import too_slow_for_quick
from tests.scripted import ScriptedEngine, serving
from tests.servers import COMMAND, bearer, clean_environment, eventually, running_server

NAME = "harbour_tariff_for_zanzibar_ferries"
FILES = {"rates.py": f"def {NAME}(load):\n    return load\n" + f"x = rates.{NAME}(1)\n" * 5}
TYPED = "import rates\n\nx = rates.harbour_"
EDITOR = {"User-Agent": "the same plug-in", "X-Editor-Id": "the same id"}
TRACE = "/playground/completions"


@pytest.fixture
def project(tmp_path):
    return write(tmp_path.resolve() / "shop", FILES)


def asking_in(project):
    return in_editor(TYPED, str(project / "app.py"), temperature=0, min_confidence=0, max_tokens=16)


def test_another_account_gets_the_model_alone(project, smollm2_gguf):
    add_workspace(project)
    body = asking_in(project)
    with running_server("--model", smollm2_gguf, "--context", 512) as server:

        def other(path, body=None):
            request = [httpx.URL(server.url).port, path, body, EDITOR]
            return request_as_other_account(json.dumps(request))

        wait_until_ready(server)
        curl = ["curl", "-s", "--noproxy", "*", server.url + TRACE, "-d", json.dumps(body)]
        curl += [f"-H{name}: {value}" for name, value in EDITOR.items()]
        own = json.loads(subprocess.check_output(curl))
        assert own["choices"][0]["text"].startswith(NAME.removeprefix("harbour_"))
        assert own["trace"]["project_files"]

        status, text = other(TRACE, body)
        theirs = json.loads(text)
        assert (status, "zanzibar" in text, "trace" in theirs) == (200, False, False)
        assert theirs["choices"][0]["text"]
        assert theirs["usage"]["prompt_tokens_details"]["cached_tokens"] == 0
        assert json.loads(other("/workspaces")[1]) == {"workspaces": []}
        assert [other(path)[0] for path in ("/v1/stats", "/metrics")] == [403, 403]
        assert [server.http.get(path).status_code for path in ("/v1/stats", "/metrics")] == [
            200
        ] * 2

        for folder in state_folder(), config_folder():
            assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        assert find_server().owner_token not in server.log


@pytest.fixture
def keyless():
    with serving(ScriptedEngine("x")) as server:
        yield server


def is_owner(server, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return server.http.get("/v1/stats", headers=headers).status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"X_Forwarded_For": "127.0.0.1"},
        {"Forwarded": "for=192.0.2.1"},
        {"Via": "1.1 proxy"},
        {"X_Real_IP": "192.0.2.1"},
        {"Host": "localhost:1"},
        {"Host": "192.0.2.1"},
        {"Host": "192.0.2.1", "X_Owner_Token": "a guess"},
    ],
)
def test_a_forwarded_request_is_not_the_owners(keyless, headers):
    assert is_owner(keyless)
    assert not is_owner(keyless, **headers)


def test_nor_is_one_through_a_tunnel_that_the_owner_runs(keyless, tmp_path):
    """A process is named after the link that started it, so this curl is an `ssh`."""
    (tmp_path / "ssh").symlink_to(shutil.which("curl"))
    flags = ["-s", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_code}"]
    statuses = [
        subprocess.check_output([program, *flags, f"{keyless.url}/v1/stats"], text=True)
        for program in ("curl", tmp_path / "ssh")
    ]
    assert statuses == ["200", "403"]


@pytest.mark.parametrize("platform", [sys.platform, "darwin"])
def test_each_systems_way_tells_the_accounts_apart(platform, monkeypatch):
    code = "c = socket.create_connection(('127.0.0.1', int(sys.argv[1]))); sys.stdin.read()"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()

        def is_next_the_owner():
            connection, client = listener.accept()
            with connection, monkeypatch.context() as patch:
                patch.setattr(sys, "platform", platform)
                return peers.find_peer(client, address).is_owner

        with socket.create_connection(address):
            assert is_next_the_owner()
        with as_other_account(code, address[1]):
            assert not is_next_the_owner()
        socket.create_connection(address).close()
        assert not is_next_the_owner()


def test_a_key_draws_only_on_its_own_workspaces(project, tmp_path):
    too_slow_for_quick("indexing")
    file, blog = tmp_path / "keys.json", write(tmp_path.resolve() / "blog", {"a.py": "a = 1\n"})
    add_workspace(blog)
    ada, bob = add_key(file, "ada", workspaces=[project]), add_key(file, "bob")
    with serving(ScriptedEngine("x", mixes_counts=True), keys_file=file) as server:

        def listed(key):
            found = server.http.get("/workspaces", headers=bearer(key)).json()["workspaces"]
            return [each["name"] for each in found if each["state"] == "ready"]

        def files_used(key):
            reply = server.http.post(TRACE, json=asking_in(project), headers=bearer(key) | EDITOR)
            return [each["path"] for each in reply.json()["trace"]["project_files"]]

        eventually(lambda: listed(ada) == ["shop"])
        assert (files_used(ada), files_used(bob), listed(bob)) == (["rates.py"], [], [])
        set_workspaces(file, "ada", [])
        assert (files_used(ada), listed(ada)) == ([], [])
        eventually(lambda: not index_path(project).exists())


def test_the_owners_token_opens_a_server_with_keys_but_excuses_no_wrong_key(tiny_gguf, tmp_path):
    add_key(tmp_path / "keys.json", "ada")
    with running_server("--model", tiny_gguf, "--keys-file", tmp_path / "keys.json") as server:
        token = find_server().owner_token
        assert is_owner(server, X_Owner_Token=token)
        assert not is_owner(server)
        assert not is_owner(server, X_Owner_Token=token, Authorization="Bearer wrong")


LISTEN = """
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print(listener.getsockname()[1], flush=True)
sys.stdin.read()
listener.setblocking(False)
try:
    while True:
        print(listener.accept()[0].recv(65536).decode())
except BlockingIOError:
    pass
"""


def test_our_clients_send_nothing_to_another_account_that_took_the_port_first(tiny_gguf):
    key = {"COPILOT_PROXY_API_KEY": "cpk_mine"}
    with as_other_account(LISTEN, 0) as other:
        port = int(other.stdout.readline())
        write(
            config_folder(), {".env": f"COPILOT_PROXY_PORT={port}\nCOPILOT_PROXY_MODEL={tiny_gguf}"}
        )
        with language_server(None, **key) as editor:
            editor.wait_for("window/showMessage", 2)
            editor.open("a.py", "x = ")
            assert editor.items("a.py", 0, 4) == []
        assert f"Port {port} is in use" in editor.messages[1]
        here = str(Path(__file__).parent)
        for words in ["stats"], ["eval", here], ["bench", here], ["doctor"], ["connect", "neovim"]:
            env = clean_environment(HF_HUB_OFFLINE=1, **key)
            result = subprocess.run([*COMMAND, *words], env=env, capture_output=True, text=True)
            assert "No server of yours is running" in result.stdout + result.stderr
            assert f"--url', 'http://127.0.0.1:{port}" not in result.stdout
        assert other.communicate()[0] == ""


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_nor_to_one_that_takes_the_port_later(tiny_gguf, ending):
    with (
        running_server("--model", tiny_gguf) as server,
        language_server(None, COPILOT_PROXY_API_KEY="cpk_mine") as editor,
    ):
        editor.open("a.py", "x = ")
        editor.items("a.py", 0, 4)
        eventually(lambda: "/v1/completions" in server.log)
        getattr(server.process, ending)()
        server.process.wait()
        with as_other_account(LISTEN, httpx.URL(server.url).port) as other:
            other.stdout.readline()
            assert editor.items("a.py", 0, 4) == []
            assert other.communicate()[0] == ""

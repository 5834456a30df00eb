import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import psutil

import copilot_proxy
from copilot_proxy.engines.embedded.kernels.library import attach
from copilot_proxy.service.running import ServerRecord
from tests.servers import bearer, eventually, running_server

NOT_RUNNING = 3
SMALL = "--port", 0, "--threads", 1


def as_editor(user, **options):
    """Start a server as an installed command does, with no folder of the user's on its path."""
    root = str(Path(copilot_proxy.__file__).parents[1])
    code = f"import sys; sys.path[0] = {root!r}; from copilot_proxy.service import control"
    command = [sys.executable, "-E", "-c", f"{code}; print(control.start_for_editor().url)"]
    return user.run(command=command, **options).strip()


def test_a_whole_day(user, smollm2_gguf):
    start = "start", "--model", smollm2_gguf, *SMALL, "--unload-after", 0.03
    assert "Ready at" in user.run(*start, "--workspace", ".")
    first = user.status()
    url, pid = first["url"], first["pid"]
    assert (first["model"], first["device"]) == ("model", "cpu")
    assert first["kernels"] == str(attach())
    assert [each["name"] for each in first["workspaces"]] == ["project"]
    assert psutil.Process(pid).environ()["GLIBC_TUNABLES"] == "glibc.malloc.hugetlb=1"
    text = user.complete(url).json()["choices"][0]["text"]
    assert "return" in text

    eventually(lambda: user.status()["state"] == "unloaded")
    for route in "/health", "/v1/models", "/playground/server":
        assert httpx.get(url + route).status_code == 200
    idle = user.status()
    assert idle["state"] == "unloaded"
    assert user.complete(url).json()["choices"][0]["text"] == text
    assert (
        psutil.Process(pid).memory_info().rss > idle["memory_bytes"] + smollm2_gguf.stat().st_size
    )

    os.kill(pid, signal.SIGKILL)
    eventually(lambda: not user.servers())
    assert json.loads(user.run("status", "--json", status=NOT_RUNNING)) == {"state": "stopped"}
    user.run(*start)
    second = user.status()
    assert second["pid"] != pid
    assert user.complete(second["url"]).json()["choices"][0]["text"] == text

    assert str(second["pid"]) in user.run("stop")
    assert user.servers() == []
    assert user.run("stop") == "No server is running.\n"
    assert user.run("logs").count("Ready at") == 2


def test_two_starts_at_once_make_one_server(user, tiny_gguf):
    starts = [user.spawn("start", "--model", tiny_gguf, *SMALL) for _ in range(2)]
    outputs = [start.communicate()[0] for start in starts]
    assert [start.returncode for start in starts] == [0, 0]
    [server] = eventually(lambda: len(user.servers()) == 1 and user.servers())
    assert all(f"(pid {server.pid})" in output for output in outputs)
    assert "run `copilot-proxy stop` first" in user.run("start", "--slots", 2)


def test_a_stale_record_gets_no_other_program_signalled(user):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        record = ServerRecord(
            pid=other.pid, is_background=True, state="ready", url="http://127.0.0.1:1"
        )
        (user.state / "servers").mkdir(parents=True)
        (user.state / f"servers/{other.pid}.jsonl").write_text(record.model_dump_json() + "\n")
        assert user.run("stop") == "No server is running.\n"
        assert other.poll() is None


def test_a_start_that_fails_says_why(user):
    output = user.run("start", "--model", "none.gguf", "--port", 0, status=1)
    assert output.endswith("The server did not start: There is no model at none.gguf.\n")
    user.run("status", status=NOT_RUNNING)


def test_a_server_in_a_terminal_is_found_too(user, tiny_gguf):
    with running_server("--model", tiny_gguf, env=user.env) as server:
        assert server.url in user.run("start", "--port", httpx.URL(server.url).port)
        assert f"PID         {server.process.pid}\n" in user.run("status")
        user.run("stop")
        assert server.process.wait() == 0


def test_an_editors_server_takes_nothing_from_the_open_project(user, tiny_gguf):
    upstream = {"COPILOT_PROXY_ENGINE": "openai", "COPILOT_PROXY_UPSTREAM": "http://127.0.0.1:1"}
    (user.project / ".env").write_text("".join(f"{k}={v}\n" for k, v in upstream.items()))
    for module in "typer", "copilot_proxy":
        (user.project / f"{module}.py").write_text("raise SystemExit('The project ran.')")

    (user.config / ".env").write_text(f"COPILOT_PROXY_PORT=0\nCOPILOT_PROXY_MODEL={tiny_gguf}")
    url = as_editor(user, PYTHONPATH=user.project, **upstream)
    assert user.complete(url).json()["model"] == "model"
    assert len(user.servers()) == 1  # and so it runs in the config folder
    assert as_editor(user) == url


def test_the_env_and_keys_of_a_start_hold_for_an_editors_server(user, tiny_gguf):
    shutil.copy(tiny_gguf, user.project / "my model.gguf")
    (user.project / ".env").write_text("COPILOT_PROXY_MODEL=my model.gguf\nCOPILOT_PROXY_PORT=0")
    key = user.run("keys", "add", "ada").split()[-1]
    assert f"Settings from {user.project / '.env'}" in user.run("start")
    assert user.status()["today"]["shown"] == 0
    assert user.status("--api-key", "wrong")["today"] is None
    assert user.status("--api-key", key)["today"]["shown"] == 0
    assert str(user.project / ".keys") in user.run("keys", "add", "bob", cwd=user.home)
    user.run("stop")

    url = as_editor(user, cwd=user.home)
    assert user.complete(url).status_code == 401
    assert user.complete(url, headers=bearer(key)).json()["model"] == "my model"
    user.run("stop")
    (user.project / ".env").unlink()
    assert "which is gone" in as_editor(user, status=1)


def test_a_start_during_a_stop_waits_for_it(user, tiny_gguf):
    start = "start", "--model", tiny_gguf, *SMALL
    user.run(*start)
    first = user.status()
    # A request whose body never ends keeps the server draining.
    with socket.create_connection(("127.0.0.1", httpx.URL(first["url"]).port)) as client:
        client.sendall(b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\n")
        client.sendall(b"Content-Length: 9\r\n\r\n{")
        user.complete(first["url"])
        os.kill(first["pid"], signal.SIGTERM)
        eventually(lambda: user.status()["state"] == "stopping")
        starting = user.spawn(*start)
    assert "Ready at" in starting.communicate()[0]
    assert user.status()["pid"] != first["pid"]


def test_a_server_restores_a_deleted_state_folder(user, tiny_gguf):
    user.run("start", "--model", tiny_gguf, *SMALL)
    url = user.status()["url"]
    shutil.rmtree(user.state)
    eventually(lambda: list(user.state.glob("servers/*")))
    assert user.complete(url).status_code == 200
    eventually(lambda: (user.state / "server.log").exists())
    assert "/v1/completions" in user.run("logs")
    modes = {path.stat().st_mode & 0o077 for path in [user.state, *user.state.glob("server*")]}
    assert modes == {0}
    assert "Stopped" in user.run("stop")


def test_a_state_folder_that_cannot_be_written_is_named(user):
    user.state.parent.write_text("A file blocks the way even for root.")
    output = user.run("start", *SMALL, status=1)
    assert output == f"error: Cannot use {user.state}: Not a directory.\n"

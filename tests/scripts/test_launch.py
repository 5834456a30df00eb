"""launch.sh and shutdown.sh with a server on this machine."""

import json
import os
import re
import signal
import socket

import pytest


def started(output):
    return json.loads(next(line for line in output.splitlines() if line.startswith("{")))


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(port))) == 0


@pytest.fixture
def elsewhere(installed):
    folder = installed.home / "some project"
    (folder / "my models").mkdir(parents=True)
    return folder


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (["--model", "my models", "--threads", "2"], ["--model", "@/my models", "--threads", "2"]),
        (["--model=missing é.gguf"], ["--model=@/missing é.gguf"]),
        (["--model", "owner/name"], ["--model", "owner/name"]),
        (["--workspace", ".", "--workspace=a:/b"], ["--workspace", "@", "--workspace=@/a:/b"]),
        (["--model", "smollm2-135m"], ["--model", "smollm2-135m"]),
    ],
)
def test_flags_are_passed_on_and_paths_start_from_the_caller(installed, elsewhere, given, expected):
    server = started(installed.run("launch.sh", *given, cwd=elsewhere))
    assert server["arguments"] == [word.replace("@", str(elsewhere)) for word in expected]


@pytest.mark.parametrize(
    ("text", "is_ours"),
    [("COPILOT_PROXY_THREADS=2", True), ("MODEL=gpt\nPORT=1", False), ("set x (fish)", False)],
)
def test_the_callers_env_file_counts_only_if_it_is_ours(installed, elsewhere, text, is_ours):
    (elsewhere / ".env").write_text(text)
    server = started(installed.run("launch.sh", cwd=elsewhere))
    assert server["directory"] == str(elsewhere if is_ours else installed.path)


def test_the_port_is_checked_before_an_install_in_a_file_that_powershell_saved(fresh):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        (fresh.path / ".env").write_text(f'COPILOT_PROXY_PORT="{port}"\r\n', encoding="utf-16")
        output = fresh.run("launch.sh", status=1, COPILOT_PROXY_PORT="")
    assert f"Port {port} is in use" in output
    assert fresh.builds == []


def test_help_installs_nothing(fresh):
    assert "--detach" in fresh.run("launch.sh", "--help")
    assert "Nothing was running" in fresh.run("shutdown.sh")
    assert not (fresh.path / ".venv").exists()


@pytest.fixture
def real(installed, tiny_gguf):
    """A checkout whose scripts start a real server."""
    installed.environment |= {"REAL_SERVER": "1", "COPILOT_PROXY_MODEL": str(tiny_gguf)}
    yield installed
    installed.run("shutdown.sh")


def test_every_command_finds_a_detached_server_from_any_folder(real, elsewhere):
    port = real.environment.pop("COPILOT_PROXY_PORT")
    (real.path / "config.env").write_text(f"API_EXTERNAL_PORT={port}")
    url = f"http://127.0.0.1:{port}"
    assert f"Running at {url}" in real.run("launch.sh", "-d")
    assert f"Running at {url}" in real.run("launch.sh", "-d")
    assert "keeps its own" in real.run("launch.sh", "-d", "--slots=1", status=1)
    for command, expected in ("status", url), ("logs", f"Ready at {url}"):
        assert expected in real.run(".venv/bin/copilot-proxy", command, cwd=elsewhere)
    doctor = real.start(".venv/bin/copilot-proxy", "doctor", cwd=elsewhere, HF_HUB_OFFLINE="1")
    report = doctor.communicate()[0]
    assert f"from {real.path / 'config.env'}" in report
    assert f"{port} is held by your server" in report

    real.run("launch.sh", "-d", "--port=0")
    (real.path / ".env").write_text("not a setting")
    assert real.run("shutdown.sh", cwd=elsewhere).count("Stopped the server") == 2
    assert not is_listening(port)


@pytest.mark.parametrize(("ending", "status"), [("shutdown.sh", 0), ("SIGTERM", 0), ("crash", 1)])
def test_a_launch_in_the_foreground_lives_as_long_as_its_server(real, ending, status):
    with real.start("launch.sh") as launch:
        running = next(line for line in launch.stdout if line.startswith("Running at"))
        if ending == "shutdown.sh":
            real.run("shutdown.sh")
        elif ending == "crash":
            os.kill(int(re.search(r"pid (\d+)", running)[1]), signal.SIGKILL)
        else:
            launch.terminate()
        assert launch.wait(60) == status
    assert not is_listening(real.environment["COPILOT_PROXY_PORT"])


def test_a_detached_server_that_dies_is_an_error(real):
    assert "There is no model at" in real.run("launch.sh", "-d", "--model=none.gguf", status=1)

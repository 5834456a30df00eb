"""launch.sh and shutdown.sh with a server on this machine."""

import json
import shutil
import socket
import subprocess
import sys

import pytest


def started(output):
    return json.loads(next(line for line in output.splitlines() if line.startswith("{")))


def is_listening(checkout):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(checkout.environment["COPILOT_PROXY_PORT"]))) == 0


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


def test_the_port_check_reads_the_env_file_as_powershell_saves_it(installed):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        (installed.path / ".env").write_text(f'COPILOT_PROXY_PORT="{port}"\r\n', encoding="utf-16")
        output = installed.run("launch.sh", status=1, COPILOT_PROXY_PORT="")
    assert f"Port {port} is in use" in output


def test_help_installs_nothing(fresh):
    assert "--detach" in fresh.run("launch.sh", "--help")
    assert "Nothing was running" in fresh.run("shutdown.sh")
    assert not (fresh.path / ".venv").exists()


def test_a_detached_server_answers_at_once_and_stops_even_with_everything_broken(installed):
    try:
        assert "in the background" in installed.run("launch.sh", "-d", "--stay")
        assert is_listening(installed)
        assert "is in use" in installed.run("launch.sh", "-d", status=1)
        (installed.path / ".env").write_text("not a setting")
        shutil.rmtree(installed.path / ".venv")
    finally:
        output = installed.run("shutdown.sh", cwd=installed.home)
    assert "Stopped 1 server" in output
    assert not is_listening(installed)


def test_shutdown_stops_a_server_in_the_foreground(installed):
    with installed.start("launch.sh", "--stay") as server:
        server.stdout.readline()
        assert "Stopped 1 server" in installed.run("shutdown.sh")
        assert server.wait(30) != 0


def test_a_detached_server_that_dies_is_an_error(installed):
    assert "stopped with status 3" in installed.run("launch.sh", "-d", "--crash", status=1)


def test_a_relaunch_keeps_the_last_three_logs(installed):
    for number in range(5):
        installed.run("launch.sh", "-d", "--crash", f"--slots={number}", status=1)
    logs = sorted(installed.path.glob(".run/server-*"))
    assert [started(log.read_text())["arguments"][-1][-1] for log in logs] == list("4321")


def test_a_process_id_that_another_program_now_has_is_left_alone(installed):
    waits = [sys.executable, "-c", "import sys; sys.stdin.read()"]
    with subprocess.Popen(waits, stdin=subprocess.PIPE) as bystander:
        (installed.path / ".run" / f"{bystander.pid}.pid").touch()
        assert "Nothing was running" in installed.run("shutdown.sh")
    assert bystander.returncode == 0

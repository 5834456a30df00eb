import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from copilot_proxy.catalogue import CATALOGUE
from tests.servers import COMMAND, clean_environment, running_server

CHECKOUT = Path(__file__).parents[1]


@pytest.fixture
def run(tmp_path):
    def run(*arguments, **env):
        command, env = [*COMMAND, *map(str, arguments)], clean_environment(**env)
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=env)

    return run


def test_models_lists_sizes_and_licences(run, tmp_path):
    empty = {"HF_HOME": tmp_path, "COPILOT_PROXY_CACHE_DIR": tmp_path}
    lines = run("models", COPILOT_PROXY_DEVICE="cpu", COPILOT_PROXY_THREADS=2, **empty).stdout
    lines = lines.splitlines()[1:]
    assert [line.split()[0] for line in lines] == [entry.name for entry in CATALOGUE]
    assert lines[0].split() == [
        "qwen2.5-coder-0.5b",
        "(default)",
        "0.53",
        "GB",
        "yes",
        "Apache-2.0",
    ]


def test_pull_prints_the_path_of_a_model_on_disk_with_no_network(run, smollm2_gguf):
    assert run("pull", "SmolLM2-135M", HF_HUB_OFFLINE=1).stdout == f"{smollm2_gguf}\n"


def test_a_relative_path_with_spaces_starts_and_the_banners_curl_works(tmp_path, tiny_gguf):
    (tmp_path / "my models").mkdir()
    shutil.copy(tiny_gguf, tmp_path / "my models/tiny é.gguf")
    (tmp_path / ".env").write_text('COPILOT_PROXY_MODEL="my models/tiny é.gguf"\n', "utf-8")
    with running_server(cwd=tmp_path, env={"PYTHONIOENCODING": "ascii"}) as server:
        [curl] = [line for line in server.log.splitlines() if "curl" in line]
        reply = subprocess.check_output(curl + " --noproxy '*'", shell=True, text=True)
        assert '"model":"tiny \\u00e9"' in reply
        assert f'"debug.overrideProxyUrl": "{server.url}"' in server.log
        assert "Warning" not in server.log


def test_a_wrong_path_gets_one_line(run):
    result = run("serve", "--port", 0, "--model", "my models/tiny é.gguf")
    assert result.returncode == 1
    assert result.stderr == "error: There is no model at my models/tiny é.gguf.\n"


def test_a_home_folder_is_no_workspace(run, tmp_path):
    assert "is a home or root folder" in run("serve", "--workspace", ".", HOME=tmp_path).stderr


def test_a_taken_port_is_reported_before_any_model_is_sought(run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is in use" in run("serve", "--port", port, "--model", "x.gguf").stderr


def test_the_wheel_serves_from_outside_the_checkout(tmp_path, tiny_gguf):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
    subprocess.run([*pip, "--target", tmp_path / "site", CHECKOUT], check=True)
    env = {"PYTHONPATH": tmp_path / "site"}
    where = [sys.executable, "-c", "import copilot_proxy as c; print(c.__file__)"]
    output = subprocess.check_output(where, cwd=tmp_path, env=clean_environment(**env), text=True)
    assert Path(output).is_relative_to(tmp_path)
    plugin = "copilot_proxy/clients/neovim/copilot-proxy.nvim"
    subprocess.run(["diff", "-r", CHECKOUT / plugin, tmp_path / "site" / plugin], check=True)
    command = [sys.executable, tmp_path / "site/bin/copilot-proxy"]
    with running_server("--model", tiny_gguf, env=env, command=command) as server:
        assert server.complete(prompt="x", max_tokens=2)["choices"]

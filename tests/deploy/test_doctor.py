import re
import shutil
import socket
import ssl
import subprocess
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer

import psutil
import pytest
from safetensors.numpy import load_file
from typer.testing import CliRunner

from converter.convert import convert_to_ft
from copilot_proxy.access.keys import add_key
from copilot_proxy.cli import app
from copilot_proxy.deploy.compose.repository import read_repository
from copilot_proxy.deploy.doctor import network_checks
from copilot_proxy.deploy.doctor.gpu_checks import check_memory
from copilot_proxy.deploy.gpus.inventory import find_gpus
from copilot_proxy.engines.embedded.kernels.library import attach
from copilot_proxy.errors import SetupError
from tests.deploy.programs import RTX_3090
from tests.engines.triton.process import free_port
from tests.engines.upstream.process import LlamaServer
from tests.servers import running_server


@pytest.fixture
def doctor(embedded_server, programs, tmp_path, monkeypatch):
    """Runs it beside a real server, and returns each check's line by its status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    state = psutil.Process(embedded_server.process.pid).environ()["XDG_STATE_HOME"]
    monkeypatch.setenv("XDG_STATE_HOME", state)
    monkeypatch.setenv("COPILOT_PROXY_PORT", embedded_server.url.rpartition(":")[2])

    def doctor(*flags):
        result = CliRunner().invoke(app, ["doctor", *map(str, flags)], catch_exceptions=False)
        report = {"ok": {}, "skip": {}, "FAIL": {}}
        for status, name, detail in re.findall(r"(?m)^(\w+) +([\w. ]+): (.*)", result.stdout):
            report[status][name] = detail
        assert result.exit_code == bool(report["FAIL"])
        return report

    return doctor


@pytest.fixture
def gpu_stack(programs, checkpoint, tmp_path):
    programs.gpus(RTX_3090)
    programs.docker(container="abc")
    (tmp_path / ".env").write_text("MODEL_DIR=m")
    return convert_to_ft(str(checkpoint), tmp_path / "m")


def test_a_sound_local_server_passes(doctor, embedded_server, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as web_proxy:
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{web_proxy.getsockname()[1]}")
        report = doctor("--model", "smollm2-135m")
        assert (report["ok"] | report["skip"])["Kernels"] == f"it runs {attach()}"
        report["ok"].pop("Kernels", None)
        assert list(report["ok"]) == ["Settings", "llama.cpp", "Model files", "Port", "Completion"]
        assert "a + b" in doctor("--url", embedded_server.url + "/v1/")["ok"]["Completion"]


def test_the_model_that_is_served_is_the_one_checked(doctor, tiny_gguf, tmp_path, monkeypatch):
    served = shutil.copy(tiny_gguf, tmp_path / "served.gguf")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    (tmp_path / ".env").write_text("COPILOT_PROXY_MODEL=smollm2-135m")
    with running_server("--model", served, env={"XDG_STATE_HOME": tmp_path}) as server:
        report = doctor("--port", server.url.rpartition(":")[2])
    assert report["ok"]["Model files"] == f"{served} loads"


def test_a_sound_gpu_stack_passes(doctor, gpu_stack):
    report = doctor()
    assert (len(report["ok"]), list(report["skip"]), report["FAIL"]) == (11, ["TLS"], {})


@pytest.mark.parametrize(
    ("info", "docker", "check", "fix"),
    [
        ("RTX 3090, 470.57, 24576, 24000", {}, "Driver", "Upgrade to 520"),
        (None, {}, "Driver", "Install NVIDIA's driver"),
        ("Tesla M40, 550.1, 24576, 24000, 5.2", {}, "Compute capability", "--stack local"),
        ("RTX 5090, 580.1, 32607, 32000, 12.0", {}, "Compute capability", "--backend transformers"),
        ("GT 1030, 550.1, 1000, 1000, 6.1", {}, "GPU memory", "smaller model"),
        ("RTX 3090, 550.1, 24576, 100, 8.6", {"container": ""}, "GPU memory", "Stop what"),
        (RTX_3090, {"engine": ""}, "Docker", "systemctl start docker"),
        (RTX_3090, {"spelling": "docker-compose", "version": "1.25.0"}, "Compose", "need 1.28"),
        (RTX_3090, {"spelling": None}, "Compose", "Install the Compose plug-in"),
        (RTX_3090, {"runtimes": '{"runc":{}}'}, "Container toolkit", "nvidia-ctk"),
        (RTX_3090, {"shared_memory": 2**26}, "Shared memory", "shm_size"),
    ],
)
def test_each_fault_fails_alone_with_its_fix(doctor, gpu_stack, programs, info, docker, check, fix):
    if check == "Container toolkit" and shutil.which("nvidia-container-runtime-hook"):
        pytest.skip("This machine has the toolkit.")
    programs.gpus(*filter(None, [info]))
    programs.docker(**{"container": "abc"} | docker)
    failed = doctor()["FAIL"]
    assert fix in failed.pop(check)
    # Without Compose's word, nothing shows that the server on the port is this stack's.
    is_unconfirmed = check == "Compose" or docker.get("container") == ""
    assert list(failed) == ["Port", "Completion"] * is_unconfirmed


def test_fauxpilots_fp32_files_are_counted_at_half_precision(programs, checkpoint, tmp_path):
    old = convert_to_ft(str(checkpoint), tmp_path / "old", gpus=2, backend_version="old")
    new = convert_to_ft(str(checkpoint), tmp_path / "new", "fp16", gpus=2)
    weights = (checkpoint / "model.safetensors").stat().st_size / 2
    assert read_repository(old).gpu_bytes == read_repository(new).gpu_bytes
    assert read_repository(new).gpu_bytes == pytest.approx(weights, rel=0.01)
    whole = ("transformer.wte.weight", "lm_head.weight", "lm_head.bias")
    tensors = load_file(checkpoint / "model.safetensors")
    assert read_repository(old).replicated_bytes == sum(2 * tensors[name].size for name in whole)

    programs.gpus(RTX_3090, RTX_3090)
    sixteen_billion = replace(read_repository(old), gpu_bytes=32 * 10**9, replicated_bytes=2**30)
    assert "16.4 GiB" in check_memory(sixteen_billion, find_gpus(), is_running=False)


def test_one_flipped_byte_in_a_shard_is_found(doctor, gpu_stack):
    shard = gpu_stack / "fastertransformer/1/1-gpu/model.wte.bin"
    data = shard.read_bytes()
    shard.write_bytes(bytes([data[0] ^ 1]) + data[1:])
    assert "model.wte.bin" in doctor()["FAIL"]["Model files"]


def test_a_cut_gguf_is_found(doctor, tiny_gguf, tmp_path):
    (tmp_path / "cut.gguf").write_bytes(tiny_gguf.read_bytes()[:-1000])
    assert "damaged" in doctor("--model", "cut.gguf")["FAIL"]["Model files"]


@pytest.fixture
def other_program():
    with TCPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        yield server, thread.start
        server.shutdown()


def test_another_program_on_the_port_fails_both_checks(doctor, other_program):
    server, start = other_program
    start()
    failed = doctor("--port", server.server_address[1], "--model", "smollm2-135m")["FAIL"]
    assert "in use" in failed["Port"]
    assert "No server of yours" in failed["Completion"]
    url = f"127.0.0.1:{server.server_address[1]}"
    assert "another program" in doctor("--url", url)["FAIL"]["Completion"]


def test_a_proxy_that_inspects_tls_is_told_apart(other_program, tmp_path, monkeypatch):
    subprocess.run(
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=proxy -keyout key -out proxy.crt "
        "-addext subjectAltName=IP:127.0.0.1",
        shell=True,
        cwd=tmp_path,
        capture_output=True,
        check=True,
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "proxy.crt", tmp_path / "key")
    server, start = other_program
    server.socket = context.wrap_socket(server.socket, server_side=True)
    start()
    monkeypatch.setenv("HF_ENDPOINT", f"https://127.0.0.1:{server.server_address[1]}")
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)

    with pytest.raises(SetupError, match="SSL_CERT_FILE"):
        network_checks.check_tls(for_docker=False)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "proxy.crt"))
    assert "is trusted" in network_checks.check_tls(for_docker=False)
    with pytest.raises(SetupError, match="containers do not trust it"):
        network_checks.check_tls(for_docker=True)
    monkeypatch.setattr(network_checks, "CERTIFICATES", tmp_path)
    assert "is trusted" in network_checks.check_tls(for_docker=True)


def test_each_upstream_is_checked_and_replicas_must_agree(doctor, smollm2_llama, tiny_gguf):
    with LlamaServer(tiny_gguf) as other:
        urls = [smollm2_llama.url, other.url, f"http://127.0.0.1:{free_port()}"]
        report = doctor("--engine", "openai", *(f"--upstream={url}" for url in urls))
    assert report["ok"]["Upstream 1"] == f"model-135M on llama-server at {urls[0]}, 512 tokens"
    assert report["FAIL"].keys() == {"Upstream 3", "Replicas"}
    assert "is down" in report["FAIL"]["Upstream 3"]
    assert "the others serve model-135M" in report["FAIL"]["Replicas"]
    assert "needs --upstream URL" in doctor("--engine", "openai")["FAIL"]["Settings"]


def test_a_server_with_keys_is_given_one(doctor, tiny_gguf, tmp_path):
    key = add_key(tmp_path / "keys.json", "ann")
    with running_server("--model", tiny_gguf, "--keys-file", tmp_path / "keys.json") as server:
        assert "--api-key" in doctor("--url", server.url)["FAIL"]["Completion"]
        assert "Completion" in doctor("--url", server.url, "--api-key", key)["ok"]

"""The three scripts, end to end. Docker and nvidia-smi are stand-ins; Compose's reading is real."""

import pytest

from copilot_proxy.access.keys import add_key
from copilot_proxy.config.envfile import read_env_file
from tests.deploy import tools
from tests.deploy.directories import fauxpilot_directory, fauxpilot_settings
from tests.deploy.programs import RTX_3090


@pytest.fixture
def machine(installed):
    installed.programs.gpus("NVIDIA T400, 550.54.14, 2048, 2000, 7.5", RTX_3090, RTX_3090)
    installed.programs.docker(tools.compose())
    installed.port = installed.environment.pop("COPILOT_PROXY_PORT")
    return installed


def published(service):
    return [(port["host_ip"], port["published"]) for port in service.get("ports", [])]


def test_setup_launch_and_shutdown_with_no_compiler(fresh, checkpoint):
    fresh.programs.gpus("NVIDIA T400, 550.54.14, 2048, 2000, 7.5", RTX_3090, RTX_3090)
    fresh.programs.docker(tools.compose())
    port = fresh.environment.pop("COPILOT_PROXY_PORT")
    fresh.environment["CXX"] = "false"
    flags = [
        "--model",
        checkpoint,
        "--gpus",
        "2",
        "--models-dir",
        "it's $my models",
        "--port",
        port,
    ]
    fresh.run("setup.sh", "--yes", *flags, cwd=fresh.home)
    assert "Warning" not in fresh.run("launch.sh", "-d")

    assert fresh.builds == []
    assert fresh.programs.services.keys() == {"triton", "copilot_proxy"}
    triton, proxy = fresh.programs.services["triton"], fresh.programs.services["copilot_proxy"]
    assert triton["build"]["dockerfile"] == "docker/triton-fastertransformer.Dockerfile"
    assert triton["build"]["args"] == {"SM": "86"}
    assert triton["environment"]["CUDA_VISIBLE_DEVICES"] == "1,2"
    # Compose prints a literal $ as $$.
    assert triton["volumes"][0]["source"] == f"{fresh.home}/it's $$my models/tiny-ft-2x1"
    assert (published(triton), published(proxy)) == ([], [("127.0.0.1", port)])
    tokenizer = proxy["environment"]["COPILOT_PROXY_TOKENIZER"]
    assert tokenizer == "/model/fastertransformer/tokenizer/tokenizer.json"
    assert proxy["environment"].pop("STACK_OWNER_TOKEN").startswith("cpo_")
    assert tools.resolved_services(fresh.path, fresh.environment) == fresh.programs.services | {
        "copilot_proxy": proxy
    }

    (fresh.path / ".env").unlink()
    fresh.run("shutdown.sh")
    assert fresh.programs.compose_calls == [
        "--profile gpu up --build --remove-orphans --detach",
        "--profile gpu --profile cpu --profile vllm down --remove-orphans",
    ]
    assert "Nothing was running" in fresh.run("shutdown.sh")


def test_setup_asks_and_keeps_a_backup(machine, checkpoint):
    before = b"MODEL=old\r\nCOPILOT_PROXY_THREADS=3\r\n"
    (machine.path / ".env").write_bytes(before)
    answers = ["", "", machine.port, "1", "2", str(checkpoint)]
    output = machine.run("setup.sh", typed="\n".join(answers) + "\n")

    assert "[codegen-6B-multi]" in output
    assert (machine.path / ".env.backup").read_bytes() == before
    saved = read_env_file(machine.path / ".env")
    assert saved["MODEL_DIR"] == str(machine.path / "models/tiny-transformers")
    assert (saved["TRITON_IMAGE"], saved["GPUS"]) == ("transformers", "1")
    assert (saved["COPILOT_PROXY_THREADS"], saved.get("MODEL")) == ("3", None)


def test_a_setup_that_fails_leaves_the_settings_alone(machine, checkpoint):
    (machine.path / ".env").write_text("COPILOT_PROXY_THREADS=3")
    output = machine.run("setup.sh", "-y", "--model", checkpoint, "--gpus", "3", status=1)
    assert "heads" in output
    assert (machine.path / ".env").read_text() == "COPILOT_PROXY_THREADS=3"


def test_launching_from_a_fauxpilot_folder_with_the_old_compose_command(machine, checkpoint):
    folder = machine.home / "faux pilot"
    directory = fauxpilot_directory(checkpoint, folder / "models")
    settings = fauxpilot_settings(directory, machine.port).replace("\n", "\r\n").encode("utf-16")
    (folder / ".env").write_bytes(settings)
    machine.programs.docker(tools.compose(), spelling="docker-compose", version="1.29.2")

    assert "This stack serves only this machine. To serve" in machine.run("launch.sh", cwd=folder)
    triton, proxy = machine.programs.services["triton"], machine.programs.services["copilot_proxy"]
    assert triton["build"]["dockerfile"] == "docker/triton-fauxpilot.Dockerfile"
    assert triton["volumes"][0]["source"] == str(directory)
    assert published(proxy) == [("127.0.0.1", machine.port)]
    assert proxy["environment"]["COPILOT_PROXY_UPSTREAM"] == "triton:8001"
    assert proxy["environment"]["COPILOT_PROXY_TOKENIZER"] == ""
    assert "COPILOT_PROXY_MODEL" not in proxy["environment"]
    assert (folder / ".env").read_bytes() == settings

    add_key(folder / ".keys/keys.json", "ada")
    assert "only this machine" not in machine.run("launch.sh", cwd=folder)
    assert published(machine.programs.services["copilot_proxy"]) == [("0.0.0.0", machine.port)]
    (folder / ".keys").rename(folder / "moved")
    assert "pass --no-keys" in machine.run("launch.sh", cwd=folder, status=1)
    (folder / "moved").rename(folder / ".keys")

    (directory / "fastertransformer/1/2-gpu/model.wte.bin").write_bytes(b"cut")
    assert "model.wte.bin" in machine.run("launch.sh", cwd=folder, status=1)
    assert len(machine.programs.compose_calls) == 2


def test_the_cpu_stack_takes_flags_and_reports_composes_failure(machine):
    (machine.path / "my models").mkdir()
    (machine.path / "my models/tiny é.gguf").touch()
    (machine.path / ".env").write_text("COMPOSE_PROFILES=cpu\nCOPILOT_PROXY_HOST=localhost")
    machine.programs.docker(tools.compose(), status=17)
    flags = ["--port", machine.port, "--model", "my models/tiny é.gguf", "--slots=2"]
    machine.run("launch.sh", *flags, status=17)

    [(name, service)] = machine.programs.services.items()
    assert (name, published(service)) == ("embedded", [("127.0.0.1", machine.port)])
    assert service["volumes"][0]["source"] == str(machine.path / "my models")
    assert service["environment"]["COPILOT_PROXY_MODEL"] == "/model/tiny é.gguf"
    assert service["environment"]["COPILOT_PROXY_SLOTS"] == "2"
    assert "could not stop" in machine.run("shutdown.sh", status=1)


def test_a_stopped_docker_engine_gets_the_fix_and_nothing_is_started(machine):
    (machine.path / ".env").write_text("COMPOSE_PROFILES=cpu")
    machine.programs.docker(tools.compose(), engine="")
    assert "systemctl start docker" in machine.run("launch.sh", "--port", machine.port, status=1)
    assert machine.programs.compose_calls == []
    assert not (machine.path / ".run/compose.started").exists()


def test_vllm_through_setup_and_launch(machine):
    flags = ["--stack", "vllm", "--model", "bigcode/starcoder2-3b", "--gpus", "2"]
    machine.run("setup.sh", "--yes", *flags, "--port", machine.port)
    machine.run("launch.sh", "-d")

    services = machine.programs.services
    assert machine.programs.compose_calls == ["--profile vllm up --build --remove-orphans --detach"]
    assert services.keys() == {"vllm", "vllm_proxy"}
    model, *_, flag, count = services["vllm"]["command"]
    assert (model, flag, count) == ("bigcode/starcoder2-3b", "--tensor-parallel-size", "2")
    assert services["vllm"]["environment"]["CUDA_VISIBLE_DEVICES"] == "1,2"
    assert published(services["vllm"]) == []
    assert published(services["vllm_proxy"]) == [("127.0.0.1", machine.port)]
    by_hand = tools.resolved_services(machine.path, machine.environment)
    assert by_hand["vllm"]["command"] == services["vllm"]["command"]

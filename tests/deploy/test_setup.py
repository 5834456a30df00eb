import json
import subprocess

import pytest

from copilot_proxy.config.envfile import read_env_file
from copilot_proxy.deploy.gpus.inventory import find_gpus
from copilot_proxy.deploy.setup.menus import triton_menu
from copilot_proxy.deploy.setup.questions import Questions
from copilot_proxy.deploy.setup.saving import write_env_file
from copilot_proxy.deploy.setup.wizard import Choices, set_up
from copilot_proxy.engines.embedded import machine
from copilot_proxy.errors import SetupError
from copilot_proxy.model_store import ModelStore
from tests.deploy import tools
from tests.deploy.directories import fauxpilot_directory, fauxpilot_settings
from tests.deploy.programs import RTX_3090

AWKWARD = ["/a b", "o'neil $HOME", 'say "hi" #1', "C:\\new\\", "é", "$HOME", "~/x", "a\\nb"]


def run_setup(folder, **choices):
    set_up(folder, Choices(**choices), Questions(take_defaults=True))
    return read_env_file(folder / ".env")


def test_a_saved_value_means_the_same_to_us_bash_and_compose(tmp_path):
    values = {f"V{index}": value for index, value in enumerate(AWKWARD)}
    write_env_file(tmp_path / ".env", values)
    assert read_env_file(tmp_path / ".env").items() > values.items()

    script = ". ./.env; printf '%s\\n' " + " ".join(f'"${key}"' for key in values)
    printed = subprocess.check_output(["bash", "-c", script], cwd=tmp_path, text=True)
    assert printed.splitlines() == AWKWARD

    service = {"image": "none", "environment": {key: f"${{{key}}}" for key in values}}
    (tmp_path / "compose.yaml").write_text(json.dumps({"name": "n", "services": {"s": service}}))
    read = tools.resolved_services(tmp_path, {"HOME": str(tmp_path)})["s"]["environment"]
    assert {key: value.replace("$$", "$") for key, value in read.items()} == values


def test_no_backup_is_ever_overwritten(tmp_path):
    for number in ("1", "2", "3", "3"):
        write_env_file(tmp_path / ".env", {"A": number})
    saved = {file.name: read_env_file(file)["A"] for file in tmp_path.iterdir()}
    assert saved == {".env.backup": "1", ".env.backup.1": "2", ".env": "3"}


@pytest.mark.parametrize(
    ("mebibytes", "count", "suggested"),
    [
        *[(4096, 1, "350M"), (8192, 1, "2B"), (24576, 1, "6B"), ("[N/A]", 1, "350M")],
        *[(16384, 2, "6B"), (24576, 2, "16B")],
    ],
)
def test_the_largest_model_that_fits_is_suggested(programs, mebibytes, count, suggested):
    programs.gpus(*[f"ModelInfo, 550.1, {mebibytes}, {mebibytes}, 8.6"] * count)
    assert triton_menu("ft", find_gpus(), count).suggested == f"codegen-{suggested}-multi"


def test_only_fastertransformer_holds_the_embedding_and_head_on_every_gpu():
    assert triton_menu("ft", [], 2).notes["codegen-16B-multi"].strip() == "16.5 GiB"
    assert triton_menu("transformers", [], 2).notes["codegen-16B-multi"].strip() == "15.9 GiB"


@pytest.mark.parametrize(
    "model", ["codegen-2B-multi", "CODEGEN2-1B", "Salesforce/codegen2-7B", "my folder"]
)
def test_vllm_is_refused_codegen_before_anything_is_written(programs, tmp_path, model):
    (tmp_path / "my folder").mkdir()
    (tmp_path / "my folder/config.json").write_text('{"model_type": "codegen"}')
    with pytest.raises(SetupError, match=r"vLLM cannot load CodeGen.*--stack gpu"):
        run_setup(tmp_path, stack="vllm", model=model)
    assert not (tmp_path / ".env").exists()


@pytest.mark.parametrize("model", ["gpt-j-6B", "Salesforce/codegen25-7b-multi_P"])
def test_vllm_takes_codegens_relatives(programs, tmp_path, model):
    assert run_setup(tmp_path, stack="vllm", model=model)["VLLM_MODEL"] == model


def test_a_gpu_newer_than_fastertransformer_gets_transformers(programs, checkpoint, tmp_path):
    programs.gpus("NVIDIA GeForce RTX 5090, 580.65.06, 32607, 32000, 12.0")
    assert run_setup(tmp_path, model=str(checkpoint))["TRITON_IMAGE"] == "transformers"


def test_more_gpus_than_the_machine_has_are_refused(programs, checkpoint, tmp_path):
    programs.gpus(RTX_3090, RTX_3090)
    with pytest.raises(SetupError, match="takes 4 GPUs, and this machine has 2"):
        run_setup(tmp_path, model=str(checkpoint), gpus=2, pipeline_stages=2)


def test_a_fauxpilot_directory_is_adopted_with_its_port_and_lan(
    programs, checkpoint, tmp_path, capsys
):
    directory = fauxpilot_directory(checkpoint, tmp_path)
    (tmp_path / ".env").write_text(fauxpilot_settings(directory, 5111))
    saved = run_setup(tmp_path, stack="gpu", model=directory.name)
    assert (saved["TRITON_IMAGE"], saved["GPUS"]) == ("fauxpilot", "0,1")
    assert (saved["COPILOT_PROXY_HOST"], saved["COPILOT_PROXY_PORT"]) == ("127.0.0.1", "5111")
    assert "for this machine only" in capsys.readouterr().out.splitlines()[-1]


@pytest.mark.parametrize(
    ("extra_line", "host", "written", "last_words"),
    [
        ("", None, ("127.0.0.1", None), "for this machine only"),
        ("", "0.0.0.0", ("0.0.0.0", None), "needs keys"),
        ("COPILOT_PROXY_ALLOW_ANONYMOUS=true", "0.0.0.0", ("0.0.0.0", "true"), "anyone who can"),
        ("COPILOT_PROXY_HOST=127.0.0.1", "0.0.0.0", ("0.0.0.0", None), "needs keys"),
        ("COPILOT_PROXY_ALLOW_ANONYMOUS=no", "0.0.0.0", ("0.0.0.0", "no"), "needs keys"),
    ],
)
def test_leaving_fauxpilots_stack_opens_no_port_unasked_or_unsaid(
    programs, tmp_path, capsys, extra_line, host, written, last_words
):
    (tmp_path / ".env").write_text(f"{fauxpilot_settings(tmp_path, 5111)}\n{extra_line}")
    (tmp_path / "m.gguf").touch()
    saved = run_setup(tmp_path, stack="local", model="m.gguf", host=host)
    assert (saved["COPILOT_PROXY_HOST"], saved.get("COPILOT_PROXY_ALLOW_ANONYMOUS")) == written
    assert last_words in capsys.readouterr().out.splitlines()[-1]


def test_with_no_gpu_a_broken_env_file_is_replaced_by_a_local_stack(programs, tiny_gguf, tmp_path):
    (tmp_path / ".env").write_text("COPILOT_PROXY_ENV_VERSION=9\nCOMPOSE_PROFILES=gpu")
    assert run_setup(tmp_path, model=str(tiny_gguf)) == {
        "COPILOT_PROXY_ENV_VERSION": "1",
        "COPILOT_PROXY_HOST": "127.0.0.1",
        "COPILOT_PROXY_PORT": "5000",
        "COPILOT_PROXY_MODEL": str(tiny_gguf),
    }


def test_taking_the_suggestion_leaves_the_choice_to_the_hardware(
    programs, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(machine, "usable_cores", lambda: 16)
    monkeypatch.setattr(machine, "available_memory", lambda: 2**34)
    monkeypatch.setattr("copilot_proxy.deploy.hardware.memory_bandwidth", lambda: 80)
    monkeypatch.setattr(ModelStore, "find", lambda *_: None)
    assert "COPILOT_PROXY_MODEL" not in run_setup(tmp_path, stack="cpu")
    assert "Model: qwen2.5-coder-1.5b" in capsys.readouterr().out


def test_the_cpu_stack_gets_the_new_model_and_not_the_old_files(programs, tmp_path):
    (tmp_path / ".env").write_text("COPILOT_PROXY_MODEL=gone.gguf")
    saved = run_setup(tmp_path, stack="cpu", model="smollm2-360m")
    assert (saved["COMPOSE_PROFILES"], saved["EMBEDDED_MODEL"]) == ("cpu", "smollm2-360m")

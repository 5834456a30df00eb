"""Files that the release wrote: by `setup.sh`, `launch.sh`, `keys`, `convert` and `pull`."""

import json
import os
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest
from typer.testing import CliRunner

from copilot_proxy import cli
from copilot_proxy.access.keyring import Keyring
from copilot_proxy.config.envfile import read_env_file
from copilot_proxy.errors import Unauthorized
from copilot_proxy.model_store import ModelStore
from copilot_proxy.settings import load_settings
from scripts.installer.stamp import Stamp

STORED = Path(__file__).with_name("stored")
# What `keys add` printed. They open nothing but the file in that folder.
ALICES_KEY = "cpk_471c423aebb18240bc09c2a3a4f77e8fb8d4e1fb445b09b9"
BOBS_KEY = "cpk_1a0874f82abee5db9b000554e6e831184d335ac10191e79e"
REVOKED_KEY = "cpk_2288278db2924a0423ad62219e52459394158de306e31623"


def run(*arguments, status=0):
    result = CliRunner().invoke(cli.app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout


def test_the_env_file_of_a_local_server(caplog):
    shutil.copy(STORED / "local.env", ".env")
    settings = load_settings({})
    assert (settings.host, settings.port) == ("127.0.0.1", 5123)
    assert (settings.engine, settings.model) == ("embedded", "/tmp/alice/it's $my é.gguf")
    assert caplog.messages == []


def test_the_env_file_of_a_gpu_stack():
    assert load_settings({}, STORED / "gpu.env").port == 5124
    stack = {
        "COMPOSE_PROFILES": "gpu",
        "MODEL_DIR": "/tmp/alice/my models/tiny-ft-2x1",
        "GPUS": "0,1",
        "TRITON_IMAGE": "fastertransformer",
        "TRITON_SM": "86",
    }
    assert stack.items() <= read_env_file(STORED / "gpu.env").items()


def test_the_keys_still_open_the_server_after_another_is_added(tmp_path):
    file = Path(shutil.copy(STORED / "keys.json", tmp_path))
    assert run("keys", "list", "--keys-file", file).splitlines() == [
        "alice            added 2026-12-27  no use recorded",
        "bob@example.com  added 2026-12-27  no use recorded  1 requests a minute",
    ]
    new_key = run("keys", "add", "dave", "--keys-file", file).strip()
    keyring = Keyring(file, is_required=True)
    holders = [keyring.identify([key]) for key in (ALICES_KEY, BOBS_KEY, new_key)]
    assert [(holder.key_name, holder.rate_limit) for holder in holders] == [
        ("alice", None),
        ("bob@example.com", 1),
        ("dave", None),
    ]
    assert not any(holder.workspaces for holder in holders)
    with pytest.raises(Unauthorized):
        keyring.identify([REVOKED_KEY])


def restore_model(kind, folder):
    """The stored files, and zeros of the right size for each of the others, which are returned."""
    shutil.copytree(STORED / kind, folder)
    files = json.loads((folder / "manifest.json").read_text())["files"]
    blank = [name for name in files if not (folder / name).exists()]
    for name in blank:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(bytes(files[name]["size"]))
    return [name for name in blank if files[name]["size"]]


@pytest.mark.parametrize("kind", ["gguf", "ft", "transformers"])
def test_a_manifest_gives_its_sizes_and_checksums(kind, tmp_path):
    blank = restore_model(kind, tmp_path / kind)
    assert "is in order" in run("verify", "--quick", kind)
    problems = run("verify", kind, status=1).splitlines()
    assert problems == [f"{name} has the wrong checksum" for name in blank]


def test_a_converted_model_in_the_cache_is_not_made_again(tmp_path):
    folder = tmp_path / "models/HuggingFaceTB--SmolLM2-135M"
    restore_model("gguf", folder)
    assert ModelStore(tmp_path).find("smollm2-135m") == folder / "model.gguf"


def test_the_shards_are_still_placed_on_two_gpus(tmp_path):
    restore_model("ft", tmp_path / "ft")
    assert " -n 1 -x CUDA_VISIBLE_DEVICES=0,1 " in run("cluster", "ft")


@pytest.mark.parametrize(
    ("content", "is_untouched", "is_found"),
    [(b"eight bits", False, True), (b"other bits", False, False), (b"not hashed", True, True)],
)
def test_a_downloads_receipt_vouches_for_it(tmp_path, monkeypatch, content, is_untouched, is_found):
    monkeypatch.setenv("HF_HOME", str(shutil.copytree(STORED / "hf", tmp_path / "hf")))
    file = tmp_path / "hf/copilot-proxy/acme--model/m-q8_0.gguf"
    file.write_bytes(content)
    if is_untouched:
        receipt = json.loads(file.with_name(f".{file.name}.verified").read_text())
        os.utime(file, ns=(receipt["modified_ns"],) * 2)
    store = ModelStore(shutil.copytree(STORED / "cache", tmp_path / "cache"))
    assert store.find("acme/model") == (file if is_found else None)


def test_the_installers_stamp_is_read_whole():
    """A stamp that is not understood reads as blank, and forgets how llama.cpp was built."""
    stored = json.loads((STORED / "copilot-proxy.json").read_text())["stamp"]
    assert stored.items() <= asdict(Stamp.read(STORED)).items()

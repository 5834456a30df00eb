import hashlib

import pytest
from typer.testing import CliRunner

from converter import hub
from converter.convert import convert_to_gguf
from converter.files import exclusively
from copilot_proxy import cli
from copilot_proxy.errors import SetupError
from copilot_proxy.model_store import ModelStore
from tests.converter.checkpoints import build_checkpoint
from tests.converter.conftest import stub  # noqa: F401
from tests.converter.stub_hub import REPO
from tests.servers import running_server


@pytest.fixture
def served(request):
    """The stub hub's files."""
    return request.getfixturevalue("stub").files


@pytest.fixture
def store(served, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COPILOT_PROXY_CACHE_DIR", str(tmp_path / "cache"))
    return ModelStore(tmp_path / "cache")


def run(*arguments):
    return CliRunner().invoke(cli.app, arguments, catch_exceptions=False).stdout


def files_in(*folders):
    return {file for folder in folders for file in folder.rglob("*") if file.is_file()}


def test_a_converted_model_is_marked_and_then_freed_whole(store, served, tmp_path, monkeypatch):
    monkeypatch.setattr("tests.converter.stub_hub.REPO", "HuggingFaceTB/SmolLM2-135M")
    checkpoint = build_checkpoint(tmp_path / "checkpoint").folder
    served |= {file.name: file.read_bytes() for file in checkpoint.iterdir()}
    model = store.get("smollm2-135m").path

    def marks():
        rows = run("models").splitlines()[1:]
        return {row.split()[0]: "part" in row for row in rows if row.rstrip().endswith("MB")}

    assert marks() == {"smollm2-135m": False}
    model.write_bytes(b"cut short")
    assert marks() == {"smollm2-135m": True}
    assert "Deleted" in run("models", "rm", "SmolLM2-135M")
    assert (marks(), files_in(tmp_path / "cache", tmp_path / "hf home")) == ({}, set())


def test_hugging_faces_cache_and_a_users_file_outlive_a_download(store, served, tmp_path):
    served["m.gguf"] = content = bytes(2_000_000)
    blob = tmp_path / "hf home/hub/models--acme--model/blobs" / hashlib.sha256(content).hexdigest()
    blob.parent.mkdir(parents=True)
    blob.write_bytes(content)
    notes = store.get(REPO).path.with_name("notes.txt")
    notes.write_text("mine")
    assert f"2 MB  {REPO}" in run("models")
    assert run("models", "rm", REPO) == f"Deleted {REPO}, which took 2 MB.\n"
    assert files_in(tmp_path / "cache", tmp_path / "hf home") == {blob, notes}
    assert blob.read_bytes() == content


def test_only_the_conversion_of_a_users_folder_is_deleted(store, tmp_path):
    folder = build_checkpoint(tmp_path / "mine").folder
    (tmp_path / "link").symlink_to(folder)
    convert_to_gguf("mine", store.folder / "named by the user")
    before = files_in(tmp_path)
    store.get("link")
    run("models", "rm", "mine")
    assert files_in(tmp_path) == before
    for name in "mine", str(store.folder / "named by the user"), "..", "", "smollm2-135m":
        with pytest.raises(SetupError, match="Nothing was downloaded or converted"):
            run("models", "rm", name)
    assert files_in(tmp_path) == before


def test_a_model_in_use_is_kept(store, served, tiny_gguf):
    served["m.gguf"] = tiny_gguf.read_bytes()
    with (
        running_server(
            "--model", REPO, env={"COPILOT_PROXY_CACHE_DIR": store.folder.parent}
        ) as server,
        pytest.raises(SetupError, match=f"in use by process {server.process.pid}"),
    ):
        run("models", "rm", REPO)
    with exclusively(hub.local_path(REPO, "m.gguf")), pytest.raises(SetupError, match="being"):
        run("models", "rm", REPO)
    assert store.find(REPO)

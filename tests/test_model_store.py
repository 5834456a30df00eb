from concurrent.futures import ThreadPoolExecutor

import pytest

from converter.errors import ConversionError, DownloadError
from copilot_proxy import catalogue
from copilot_proxy.catalogue import DEFAULT_MODEL, FALLBACK_MODEL, Entry
from copilot_proxy.errors import SetupError
from copilot_proxy.model_store import ModelStore
from tests.converter.checkpoints import build_checkpoint, resave_as_released
from tests.converter.conftest import stub  # noqa: F401
from tests.converter.stub_hub import DROP, REPO
from tests.servers import running_server


@pytest.fixture
def hub(request):
    return request.getfixturevalue("stub")


@pytest.fixture
def store(hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return ModelStore(tmp_path / "cache")


@pytest.fixture
def unavailable_default(hub, monkeypatch):
    hub.files["fallback.gguf"] = b"fallback"
    rows = [
        Entry(DEFAULT_MODEL, "gone/model", 1, "MIT", gguf_file="default.gguf"),
        Entry(FALLBACK_MODEL, REPO, 1, "MIT", gguf_file="fallback.gguf"),
    ]
    monkeypatch.setattr(catalogue, "CATALOGUE", rows)


@pytest.mark.usefixtures("unavailable_default")
def test_only_an_unnamed_model_is_swapped_and_aloud(store, caplog):
    with pytest.raises(DownloadError):
        store.get(DEFAULT_MODEL)
    assert store.get_default("gone/larger").name == FALLBACK_MODEL
    assert f"Using {DEFAULT_MODEL} instead" in caplog.text
    assert f"Could not download the default model, {DEFAULT_MODEL}" in caplog.text


@pytest.mark.usefixtures("unavailable_default")
@pytest.mark.parametrize("fault", [DROP, (429, {}), (503, {}), (407, {}), (200, {})])
def test_a_passing_fault_fetches_no_smaller_model_but_one_on_disk_stands_in(store, hub, fault):
    hub.faults = [fault] * 7
    with pytest.raises(DownloadError):
        store.get_default("gone/larger")
    assert all("gone/larger" in request.path for request in hub.requests)
    hub.faults = []
    on_disk = store.get(FALLBACK_MODEL)
    hub.faults = [fault] * 7
    assert store.get_default("gone/larger") == on_disk


@pytest.mark.parametrize(
    ("model", "content"),
    [(REPO, b"8"), (f"{REPO}:Q4_0", b"4a"), (f"{REPO}:m-f16.gguf", b"16")],
)
def test_a_hub_gguf_is_chosen_and_then_needs_no_network(store, hub, model, content):
    hub.files |= {"m-q8_0.gguf": b"8", "m-f16.gguf": b"16", "README.md": b"text"}
    hub.files |= {"m-q4_0-00002-of-00002.gguf": b"4b", "m-q4_0-00001-of-00002.gguf": b"4a"}
    assert store.find(model) is None
    path = store.get(model).path
    assert path.read_bytes() == content
    assert len(hub.downloads) == (2 if "Q4" in model else 1)
    hub.requests.clear()
    assert store.get(model).path == store.find(model) == path
    assert hub.requests == []


def test_an_unclear_choice_lists_the_files(store, hub):
    hub.files |= {"a.gguf": b"a", "b.gguf": b"b"}
    with pytest.raises(SetupError, match=r"a\.gguf, b\.gguf"):
        store.get(REPO)


def test_a_hub_checkpoint_is_converted_once_and_again_if_damaged(store, hub, tmp_path):
    folder = build_checkpoint(tmp_path / "checkpoint").folder
    hub.files |= {file.name: file.read_bytes() for file in folder.iterdir()}
    path = store.get(REPO).path
    whole = path.read_bytes()
    hub.requests.clear()
    assert (store.get(REPO).path, hub.requests) == (path, [])
    path.write_bytes(whole[:100])
    assert store.get(REPO).path.read_bytes() == whole


def test_a_checkpoint_is_fetched_once_for_two_callers_and_not_kept(store, hub, tmp_path):
    folder = build_checkpoint(tmp_path / "checkpoint").folder
    hub.files |= {file.name: file.read_bytes() for file in folder.iterdir()}
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(store.get, [REPO] * 2)
    assert first == second
    assert [name for name, _ in hub.downloads].count("model.safetensors") == 1
    assert list((tmp_path / "hf home").rglob("*.safetensors")) == []


def test_folders_of_checkpoints_and_of_converted_models(store, tmp_path):
    build_checkpoint(tmp_path / "my tuned")
    model = store.get("my tuned")
    assert (model.name, model.path.read_bytes()[:4]) == ("my tuned", b"GGUF")
    assert store.get(str(model.path.parent)).path == model.path
    model.path.write_bytes(b"GGUF")
    with pytest.raises(ConversionError, match=r"model\.gguf has 4 bytes"):
        store.get(str(model.path.parent))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("models/tiny.gguf", "no model at models/tiny.gguf"),
        ("tiny.gguf", "no model at tiny.gguf"),
        ("./tiny", "no model at ./tiny"),
        ("~nobody-at-all/x", "no model at"),
        ("smollm2", "smollm2-135m"),
        ("x" * 5000, "smollm2-135m"),
        ("", "smollm2-135m"),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_name_or_path_is_never_sent_to_the_hub(store, hub, model, message):
    with pytest.raises(SetupError, match=message):
        store.get(model)
    assert hub.requests == []


def test_a_catalogue_codegen_is_fetched_converted_and_served(hub, tmp_path, monkeypatch):
    monkeypatch.setattr("tests.converter.stub_hub.REPO", "Salesforce/codegen-350M-mono")
    checkpoint = build_checkpoint(tmp_path / "checkpoint")
    resave_as_released(checkpoint)
    hub.files |= {file.name: file.read_bytes() for file in checkpoint.folder.iterdir()}
    env = {"COPILOT_PROXY_CACHE_DIR": tmp_path / "cache"}
    with running_server("--model", "codegen-350M-mono", env=env) as server:
        assert server.complete(prompt="def", max_tokens=2)["model"] == "codegen-350M-mono"

import os
import sys

import pytest
from platformdirs.macos import MacOS

from copilot_proxy.config.files import write_private
from copilot_proxy.config.folders import config_folder
from copilot_proxy.errors import SetupError
from copilot_proxy.settings import Settings, load_settings
from tests.servers import clean_environment


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(saved="", env=None, **flags):
        monkeypatch.setattr(os, "environ", clean_environment(**env or {}))
        (tmp_path / ".env").write_text(saved)
        return load_settings(flags, tmp_path / ".env")

    return load


def test_flags_beat_the_environment_which_beats_the_file(load):
    saved = "COPILOT_PROXY_PORT=1\nCOPILOT_PROXY_SLOTS=1\nCOPILOT_PROXY_THREADS=1\n"
    env = {"COPILOT_PROXY_PORT": 2, "COPILOT_PROXY_SLOTS": 2, "COPILOT_PROXY_THREADS": ""}
    settings = load(saved, env, port=3, slots=None)
    assert (settings.port, settings.slots, settings.threads) == (3, 2, 1)


def test_the_shells_own_variables_mean_nothing(load):
    settings = load(env={"HOST": "laptop", "PORT": 1, "MODEL": "x", "copilot_proxy_port": 2})
    assert (settings.host, settings.port, settings.model) == ("127.0.0.1", 5000, None)


@pytest.mark.parametrize(
    ("given", "origin"),
    [
        ({"saved": "COPILOT_PROXY_PORT=http"}, r"COPILOT_PROXY_PORT in .*\.env"),
        ({"env": {"COPILOT_PROXY_DEVICE": "tpu"}}, "COPILOT_PROXY_DEVICE in the environment"),
        ({"saved": "API_EXTERNAL_PORT=http"}, "API_EXTERNAL_PORT in"),
        ({"saved": "COPILOT_PROXY_PORT=1", "env": {"API_EXTERNAL_PORT": "x"}}, "the environment"),
        ({"threads": 0}, "--threads"),
        ({"workspace": ["/no/such"]}, "--workspace: There is no folder at /no/such"),
        ({"upstream": "host:1"}, "--upstream is for --engine triton"),
        ({"saved": "COPILOT_PROXY_UPSTREAM=host:1"}, "is for --engine triton"),
        ({"engine": "triton", "slots": 2}, "--slots is for --engine embedded"),
    ],
)
def test_a_bad_setting_is_named_with_its_origin(load, given, origin):
    with pytest.raises(SetupError, match=origin):
        load(**given)


def test_a_misspelt_key_is_pointed_out(load, caplog):
    load("COPILOT_PROXY_THREAD=2")
    assert "COPILOT_PROXY_THREADS" in caplog.text


def test_fauxpilots_file_means_triton(load):
    saved = "MODEL=codegen-6B-multi\nTRITON_HOST=triton\nTRITON_PORT=9001\nAPI_EXTERNAL_PORT=5001\n"
    settings = load(saved)
    assert (settings.engine, settings.upstream) == ("triton", "triton:9001")
    assert (settings.model, settings.port) == (None, 5001)
    assert load(saved, engine="embedded").engine == "embedded"


def test_bare_settings_read_nothing_and_equal_loaded_ones(load):
    loaded = load("COPILOT_PROXY_WITHOUT=parking", {"COPILOT_PROXY_PORT": " 1 "})
    assert Settings().port == 5000
    assert loaded == Settings(port=1, without=["parking"])
    assert loaded.model_fields_set == {"port", "without"}


def test_a_value_is_never_read_as_json(load):
    settings = load("COPILOT_PROXY_MODEL=null\nCOPILOT_PROXY_PUBLISHED_ON=[::1]")
    assert (settings.model, str(settings.published_on)) == ("null", "::1")


def test_models_in_linuxs_place_are_moved_once_on_macos(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    old = tmp_path / ".cache/copilot-proxy/models"
    (old / "acme--model").mkdir(parents=True)
    (old / "acme--model/model.gguf").write_text("weights")
    if sys.platform == "linux":
        assert Settings().cache_dir == old.parent
    monkeypatch.setattr("platformdirs.PlatformDirs", MacOS)
    for _ in range(2):
        assert Settings().cache_dir == tmp_path / "Library/Caches/copilot-proxy"
    assert (Settings().cache_dir / "models/acme--model/model.gguf").read_text() == "weights"
    assert not old.exists()


def test_keys_in_any_case_and_any_separator_are_read(load):
    saved = "copilot_proxy_port=7\nkinds=markdown;YAML\nCopilot_Proxy_Disable_Language=$kinds, tex"
    assert (load(saved).port, load(saved).disable_language) == (7, {"markdown", "yaml", "tex"})


def test_an_unknown_optimization_is_skipped_with_a_warning(load, caplog):
    assert load("COPILOT_PROXY_WITHOUT=warp,Parking").without == {"parking"}
    assert "'warp' is skipped" in caplog.text


def test_the_file_is_the_folders_if_it_is_ours_and_otherwise_the_users(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_private(config_folder() / ".env", b"COPILOT_PROXY_PORT=1")
    (tmp_path / ".env").write_text("set x (another program's)")
    assert load_settings({}, variables={}).port == 1
    (tmp_path / "config.env").write_text("API_EXTERNAL_PORT=2")
    assert load_settings({}, variables={}).port == 2
    (tmp_path / ".env").write_text("COPILOT_PROXY_PORT='3")
    with pytest.raises(SetupError, match="line 1"):
        load_settings({}, variables={})


def test_workspaces_are_absolute_and_keep_their_spaces_and_commas(load, tmp_path, monkeypatch):
    folders = tmp_path / "my app", tmp_path / "a,b"
    for folder in folders:
        folder.mkdir()
    monkeypatch.chdir(tmp_path)
    assert load(workspace=["my app", "a,b", "./my app"]).workspace == folders
    env = {"HOME": tmp_path, "COPILOT_PROXY_WORKSPACE": os.pathsep.join(["~/my app", "a,b", ""])}
    assert load(env=env).workspace == folders

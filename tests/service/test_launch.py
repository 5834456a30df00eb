import os
from pathlib import Path

import pytest

from copilot_proxy.errors import SetupError
from copilot_proxy.service.launch import Launch
from tests.servers import clean_environment


@pytest.fixture
def settings_of(tmp_path, monkeypatch):
    """As the server reads them: from a file, in another folder, and without the variables."""

    def settings_of(variables=None, **flags):
        with monkeypatch.context() as shell:
            shell.chdir(tmp_path)
            for name, value in (variables or {}).items():
                shell.setenv(f"COPILOT_PROXY_{name}", value)
            Launch.from_here(flags).save(tmp_path / "launch.json")
        return Launch.read(tmp_path / "launch.json").settings()

    return settings_of


@pytest.mark.parametrize("name", ["my app", "caf\udce9"])
def test_paths_mean_what_they_meant_where_they_were_typed(settings_of, tmp_path, name):
    (tmp_path / name).mkdir()
    (tmp_path / ".env").write_text("COPILOT_PROXY_CACHE_DIR=cache")
    settings = settings_of({"WORKSPACE": os.pathsep.join([name, "."])}, keys_file="~/k.json")
    assert settings.workspace == (tmp_path / name, tmp_path)
    assert (settings.cache_dir, settings.keys_file) == (tmp_path / "cache", Path.home() / "k.json")


def test_a_models_name_or_hub_id_is_not_taken_for_a_path(settings_of, tmp_path):
    for folder in "smollm2-135m", "models":
        (tmp_path / folder).mkdir()
    for name in "smollm2-135m", "acme/model:Q4_0":
        assert settings_of(model=name).model == name
    for path in "./smollm2-135m", "models/mistyped":
        assert settings_of(model=path).model == str(tmp_path / path)


def test_it_unloads_after_half_an_hour_unless_told_otherwise(settings_of):
    assert settings_of().unload_after == 30
    assert settings_of(unload_after=0).unload_after == 0
    assert settings_of({"UNLOAD_AFTER": "5"}).unload_after == 5


def test_another_programs_env_is_not_recorded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", clean_environment())
    (tmp_path / ".env").write_text("DATABASE_URL=sqlite://\nCOPILOT_PROXY_API_KEY=a-clients")
    assert Launch.from_here({}).is_plain


@pytest.mark.parametrize("content", [b"", b"\xff", b"[]", b'{"version": 2}'])
def test_a_damaged_or_newer_file_is_named(content):
    with pytest.raises(SetupError, match=r"service\.json is damaged, or needs a newer"):
        Launch.parse(content, "service.json")

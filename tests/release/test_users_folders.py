"""What the release kept in the user's config and state folders."""

import shutil
from pathlib import Path

import pytest

from copilot_proxy.config.folders import config_folder, state_folder
from copilot_proxy.config.workspaces import read_workspaces
from copilot_proxy.service.keys_in_use import choose_keys_file, names_of
from copilot_proxy.service.launch import launch_for_editor, service_file
from copilot_proxy.settings import Settings
from tests.scripted import ScriptedEngine, serving

STORED = Path(__file__).with_name("stored")


@pytest.fixture
def shop(tmp_path):
    """The project that the stored files name, moved under `tmp_path` with them."""
    shop = tmp_path.resolve() / "shop"
    (shop / ".keys").mkdir(parents=True)
    (shop / ".env").write_text("COPILOT_PROXY_PORT=5001")
    shutil.copy(STORED / "keys.json", shop / ".keys")
    config_folder().mkdir()
    for file in STORED.glob("user/*.json"):
        text = file.read_text().replace("/home/ada/shop", str(shop))
        (config_folder() / file.name).write_text(text)
    return shop


def test_the_list_of_workspaces(shop):
    assert read_workspaces() == [shop]


def test_the_service_starts_with_its_settings_though_one_names_what_is_gone(shop):
    settings = launch_for_editor().settings()
    assert (settings.port, settings.slots, settings.context) == (5001, 2, 512)
    assert (settings.workspace, settings.without) == ((shop,), {"parking"})
    assert settings.keys_file == shop / ".keys/keys.json"


def test_the_keys_of_the_last_start_hold_for_an_editor_and_for_a_start_elsewhere(shop):
    service_file().unlink()
    keys_file = shop / ".keys/keys.json"
    assert launch_for_editor().settings().keys_file == keys_file
    assert choose_keys_file(Settings(), names_of(5000, is_background=True)) == keys_file


def test_the_statistics():
    state_folder().mkdir(parents=True)
    shutil.copy(STORED / "user/usage.sqlite3", state_folder())
    with serving(ScriptedEngine("x")) as server:
        [day] = server.http.get("/v1/stats?days=36500").json()["days"]
    stored = {"day": "2026-12-30", "language": "python", "shown": 9, "accepted": 5, "inferred": 2}
    assert day.items() >= (stored | {"characters_saved": 71}).items()

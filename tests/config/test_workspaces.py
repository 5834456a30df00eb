"""The user's list of folders, and its commands."""

import json
import shutil
import stat

import pytest
from typer.testing import CliRunner

from copilot_proxy.cli import app
from copilot_proxy.config.workspaces import add_workspace, index_path, list_path, read_workspaces
from copilot_proxy.errors import SetupError
from copilot_proxy.project.index import Index
from tests.project.folders import write


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("HOME", str(home := tmp_path / "users/ada"))
    (home / "my shop é").mkdir(parents=True)
    return home


def run(*words):
    return CliRunner().invoke(app, ["workspace", *map(str, words)], catch_exceptions=False).stdout


def test_a_folder_is_added_once_listed_and_removed_with_its_index(home, monkeypatch):
    monkeypatch.chdir(shop := home / "my shop é")
    assert run("add").startswith(f"Added {shop}.")
    run("add", "../my shop é/")
    assert run("list") == f"{shop}\tnothing indexed yet\n"
    assert stat.S_IMODE(list_path().stat().st_mode) == 0o600
    Index.create(index_path(shop))
    run("remove", shop)
    assert (run("list"), index_path(shop).parent.exists()) == ("", False)
    with pytest.raises(SetupError, match="is no workspace"):
        run("remove", shop)


def test_what_is_left_out_is_listed_with_its_reason(home):
    files = {".gitignore": "build/", "build/a.py": "x", "b.py": "x", "c.lock": "x", "d\n.py": "x"}
    assert run("left-out", write(home / "my shop é", files)).splitlines() == [
        ".gitignore\thidden and not tracked by git",
        "build/\tignored by git",
        "c.lock\tgenerated",
        "'d\\n.py'\tan unprintable name",
    ]
    with pytest.raises(SetupError, match="not a folder"):
        run("left-out", home / "none")


@pytest.mark.parametrize(
    ("folder", "cause"), [(".", "home"), ("..", "home"), ("/", "root"), ("none", "not a folder")]
)
def test_a_home_a_root_and_a_missing_folder_are_refused(home, folder, cause):
    with pytest.raises(SetupError, match=cause):
        add_workspace(home / folder)


def test_the_list_is_read_as_an_editor_saves_it(home):
    shop = add_workspace(home / "my shop é")
    list_path().write_bytes(b"\xef\xbb\xbf" + list_path().read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert read_workspaces() == [shop]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{", "Invalid JSON"),
        (json.dumps({"version": 2}), "needs a newer"),
        (json.dumps({"version": 1, "folders": ["shop"]}), "not absolute"),
    ],
)
def test_a_list_that_cannot_be_read_is_not_overwritten(home, content, cause):
    add_workspace(home / "my shop é")
    list_path().write_text(content)
    with pytest.raises(SetupError, match=cause):
        add_workspace(home / "my shop é")
    assert list_path().read_text() == content


def test_removing_outlasts_a_server_that_is_still_writing(home, monkeypatch):
    stored = index_path(add_workspace(shop := home / "my shop é")).parent
    stored.mkdir(parents=True)
    delete, journals = shutil.rmtree, ["index.db-wal", "index.db-shm"]

    def delete_while_it_writes(folder, **options):
        delete(folder, **options)
        if journals:
            folder.mkdir()
            (folder / journals.pop()).touch()

    monkeypatch.setattr(shutil, "rmtree", delete_while_it_writes)
    run("remove", shop)
    assert (stored.exists(), journals) == (False, [])

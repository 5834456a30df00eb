"""What a stack mounts, and who is its owner. tests/containers runs the result."""

import json
import os
import stat
import subprocess

import pytest

from copilot_proxy.access.keys import add_key
from copilot_proxy.access.policy import OWNER_TOKEN_VARIABLE
from copilot_proxy.clients.connect import settings_for
from copilot_proxy.config.sources import CHECKOUT
from copilot_proxy.config.workspaces import add_workspace
from copilot_proxy.deploy.compose.owner import read_owner_token, write_owner_file
from copilot_proxy.deploy.compose.workspaces import Workspaces, find_workspaces
from copilot_proxy.deploy.config import Config
from copilot_proxy.errors import SetupError
from tests.deploy import tools
from tests.scripted import ScriptedEngine, serving
from tests.scripts.checkout import free_port
from tests.servers import bearer


@pytest.fixture
def folders(tmp_path):
    made = [tmp_path.resolve() / name for name in ("a $b é", "c,d", "listed", "granted")]
    for folder in made:
        folder.mkdir()
        folder.chmod(0o750)
    return made


def test_every_workspace_is_mounted_read_only_at_its_own_path(folders, tmp_path):
    first, second, listed, granted = folders
    add_workspace(listed)
    add_key(tmp_path / ".keys/keys.json", "ada", workspaces=[granted])
    config = Config.load(tmp_path, ["--workspace", first.name, f"--workspace={second}"])
    file = write_owner_file(tmp_path / "run", find_workspaces(config))

    options = "--env-file", "docker/empty.env", "--profile", "*"
    services = tools.resolved_services(CHECKOUT, os.environ | {"OWNER_FILE": str(file)}, *options)
    services = json.loads(json.dumps(services).replace("$$", "$"))  # as Compose prints a $
    for service in map(services.get, ["embedded", "copilot_proxy", "vllm_proxy"]):
        mounts = {v["target"]: (v["source"], v.get("read_only")) for v in service["volumes"]}
        assert mounts.items() > {str(f): (str(f), True) for f in folders}.items()
        assert service["environment"]["COPILOT_PROXY_WORKSPACE"] == f"{first}:{second}:{listed}"
    assert len(services["triton"]["volumes"]) == 2
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_of_the_repository_around_a_workspace_only_rules_are_mounted(folders):
    main, second = folders[:2]
    git = "git", "-C", main, "-c", "user.name=a", "-c", "user.email=a@b.test"
    for words in ["init"], ["commit", "--allow-empty", "-m."], ["worktree", "add", second]:
        subprocess.run([*git, *words], check=True, capture_output=True)
    (second / "src").mkdir()
    for name in ".gitignore", "private.py":
        (second / name).touch()
    assert set(Workspaces((second / "src",)).mounts) == {
        *(second / name for name in ("src", ".git", ".gitignore")),
        *(main / ".git" / name for name in ("info/exclude", "worktrees/c,d/commondir")),
    }


@pytest.mark.parametrize(
    ("name", "message"), [("gone", "not a folder"), ("/usr", "overlap"), ("listed", r"g\+rX")]
)
def test_a_folder_that_cannot_work_is_refused(folders, tmp_path, name, message):
    folders[2].chmod(0o700)
    with pytest.raises(SetupError, match=message):
        find_workspaces(Config.load(tmp_path, ["--workspace", name]))


def test_a_listed_folder_that_is_gone_does_not_stop_the_stack(folders, tmp_path, caplog):
    add_workspace(folders[0]).rmdir()
    assert find_workspaces(Config.load(tmp_path)).folders == []
    assert "left out" in caplog.text


def test_the_token_lasts_and_serves_as_the_owners_key(tmp_path, monkeypatch):
    write_owner_file(tmp_path, Workspaces())
    monkeypatch.setenv(OWNER_TOKEN_VARIABLE, token := read_owner_token())
    assert token in write_owner_file(tmp_path, Workspaces()).read_text()
    with serving(ScriptedEngine("x")) as server:
        forwarded = {"Via": "1.1 a container's port"}
        for key, status in (token, 200), (token[:-1], 403):
            assert (
                server.http.get("/v1/stats", headers=forwarded | bearer(key)).status_code == status
            )


@pytest.mark.parametrize("has_keys", [False, True])
def test_connect_shows_the_token_only_for_a_private_stack(tmp_path, monkeypatch, has_keys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text(f"COMPOSE_PROFILES=cpu\nCOPILOT_PROXY_PORT={free_port()}")
    write_owner_file(tmp_path, Workspaces())
    if has_keys:
        add_key(tmp_path / ".keys/keys.json", "ada")
    assert (read_owner_token() in settings_for("neovim", None, None)) is not has_keys

"""Our extension, installed as a user would, in real VS Code and with a real model."""

import json
import os
import shutil
import subprocess
from hashlib import sha256
from pathlib import Path
from zipfile import ZipFile

import pytest
from playwright.sync_api import expect

from copilot_proxy.clients.connect import install_in
from copilot_proxy.config.folders import config_folder, state_folder
from copilot_proxy.config.workspaces import read_workspaces
from copilot_proxy.editor_setups.setups import own_program
from copilot_proxy.errors import SetupError
from tests.api.playground.conftest import browser  # noqa: F401
from tests.clients.vscode import Window, code_server, running, write_launcher
from tests.quick import too_slow_for_quick
from tests.servers import eventually

CHECKOUT = Path(__file__).parents[2]
PANDAS, NUMPY = "import pandas as pd\n", "import numpy as np"
CALL = "report(alpha, beta);\n"


@pytest.fixture
def project(tmp_path):
    """Its settings try to run a program of its own, and to send the code elsewhere."""
    folder = tmp_path / "shop"
    (folder / ".vscode").mkdir(parents=True)
    settings = {"copilotProxy.command": "/bin/false", "copilotProxy.url": "http://127.0.0.1:0"}
    cells = [
        {"cell_type": "code", "metadata": {}, "outputs": [], "source": source}
        for source in ("def count_ripe_quinces():\n    return 7", "print(count_")
    ]
    notebook = {"cells": cells, "metadata": {"language_info": {"name": "python"}}, "nbformat": 4}
    (folder / ".vscode/settings.json").write_text(json.dumps(settings))
    (folder / "study.ipynb").write_text(json.dumps(notebook))
    (folder / "plot.py").write_text(PANDAS)
    (folder / "log.c").write_text(CALL * 3 + "report()\n")
    return folder


@pytest.fixture
def window(browser, own_server, project, tmp_path, monkeypatch):  # noqa: F811
    launcher = write_launcher(tmp_path / "vscode", **{"editor.quickSuggestions": False})
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(launcher.parent))
        assert own_server("connect", "vscode", "--install").returncode == 0
    with running(launcher) as url, browser.new_context() as context:
        page = context.new_page()
        yield Window(page, url, project)
        page.screenshot(path=tmp_path / "last.png")  # for whoever looks into a failure


def test_a_day_in_vs_code(window, own_server, project):
    keys = window.keyboard
    window.open("plot.py")
    window.page.get_by_role("button", name="Index it").click()
    eventually(lambda: read_workspaces() == [project])
    window.shows("ready")  # it has started the server

    window.open("plot.py")
    window.wait_for_focus()
    keys.press("Control+End")
    keys.type("import n")
    window.suggests("umpy as np")
    keys.press("Tab")
    window.holds("plot.py", PANDAS + NUMPY)
    eventually(lambda: json.loads(own_server("status", "--json").stdout)["today"]["accepted"] == 1)

    def retype():
        window.wait_for_focus()
        keys.press("Shift+Home")
        keys.type("import n")
        window.holds("plot.py", PANDAS + "import n")

    for off, status, on in [
        ("Pause", "paused", "Resume"),
        ("Turn off for python", "off for python", "Turn on for python"),
    ]:
        window.choose(off)
        window.shows(status)
        retype()
        window.page.wait_for_timeout(1500)
        assert window.ghost_text() == ""
        window.choose(on)
        window.shows("ready")

    own_server("stop")
    retype()
    window.shows("no server")
    window.status.click()
    expect(window.page.locator(".quick-input-title")).to_contain_text("no answer from 127.0.0.1")
    keys.press("Enter")  # the fix comes first
    window.shows("ready")
    retype()
    window.suggests("umpy as np")
    keys.press("Control+ArrowRight")
    window.holds("plot.py", PANDAS + "import numpy")

    window.open("study.ipynb")
    window.page.get_by_text("print(count_").click()
    keys.press("End")
    keys.press("Alt+Backslash")
    eventually(lambda: window.ghost_text().startswith("ripe_quinces()"))

    window.open("log.c")
    window.wait_for_focus()
    for key in "Control+End", "ArrowLeft", "ArrowLeft", "Alt+Backslash":
        keys.press(key)
    window.suggests("alpha, beta;")  # on both sides of the closing bracket
    keys.press("Tab")
    window.holds("log.c", CALL * 4)


def digests(folder):
    return {file.name: sha256(file.read_bytes()).hexdigest() for file in folder.iterdir()}


def test_the_extension_is_clean_and_its_build_is_the_committed_one(tmp_path):
    too_slow_for_quick("building the extension")
    node = code_server() / "bin"
    source, built = tmp_path / "source", tmp_path / "built"
    ignore = shutil.ignore_patterns("node_modules")
    shutil.copytree(CHECKOUT / "editors/vscode", source, ignore=ignore)
    env = os.environ | {"PATH": f"{node}{os.pathsep}{os.environ['PATH']}"}
    for arguments in ["ci"], ["run", "check"], ["run", "build", built]:
        subprocess.run(["npm", *arguments], cwd=source, env=env, check=True)
    committed = CHECKOUT / "copilot_proxy/clients/vscode/extension"
    assert digests(built) == digests(committed), "In editors/vscode, run `npm run build`."
    assert '"resolved"' not in (source / "package-lock.json").read_text()


def test_with_no_editor_on_path_the_file_is_left_to_install_by_hand(new_user, server, monkeypatch):
    monkeypatch.setenv("PATH", str(config_folder()))
    with pytest.raises(SetupError, match=r"None of code, .* Install from VSIX"):
        install_in("VSCode", server.url, None)
    with ZipFile(state_folder() / "copilot-proxy.vsix") as vsix:
        package = json.loads(vsix.read("extension/package.json"))
    settings = package["contributes"]["configuration"]["properties"]
    assert settings["copilotProxy.url"]["default"] == server.url
    assert settings["copilotProxy.command"]["default"] == own_program()
    assert {setting["scope"] for setting in settings.values()} == {"application"}
    with pytest.raises(SetupError, match="--install is for vscode alone"):
        install_in("zed", server.url, None)

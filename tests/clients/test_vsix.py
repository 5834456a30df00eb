"""The extension's file. These run apart from the browser, which holds the event loop."""

import json
from zipfile import ZipFile

import pytest

from copilot_proxy.clients.connect import install_in
from copilot_proxy.config.folders import config_folder, state_folder
from copilot_proxy.editor_setups.setups import own_program
from copilot_proxy.errors import SetupError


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
    with pytest.raises(SetupError, match="--install is for vscode and neovim"):
        install_in("zed", server.url, None)

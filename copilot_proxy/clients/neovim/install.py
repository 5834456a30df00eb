"""`copilot-proxy connect neovim --install`."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from copilot_proxy.config.files import replace_file
from copilot_proxy.editor_setups.setups import own_program
from copilot_proxy.errors import SetupError

PLUGIN = Path(__file__).with_name("copilot-proxy.nvim")
_ASK_FOR_DATA_FOLDER = "lua io.write(vim.fn.has('nvim-0.12') == 1 and vim.fn.stdpath('data') or '')"


def install_plugin(url: str | None, key: str | None) -> Path:
    """Copy it to where Neovim loads it. With no URL it finds or starts a local server."""
    folder = _data_folder() / "site/pack/copilot-proxy/start" / PLUGIN.name
    settings: dict[str, object] = {"cmd": [own_program(), "lsp", *(["--url", url] if url else [])]}
    if key:
        settings["cmd_env"] = {"COPILOT_PROXY_API_KEY": key}
    try:
        if folder.exists():
            shutil.rmtree(folder)  # an earlier version may have had other files
        shutil.copytree(PLUGIN, folder)
        replace_file(folder / "copilot-proxy.json", json.dumps(settings).encode(), mode=0o600)
    except OSError as error:
        raise SetupError(f"Cannot write {folder}: {error.strerror or error}.") from None
    return folder


def _data_folder() -> Path:
    """Ask Neovim, whose answer depends on the system and on NVIM_APPNAME."""
    if not (program := shutil.which("nvim")):
        raise SetupError("nvim is not on PATH. Without --install, settings to paste are printed.")
    command = [program, "--clean", "--headless", "-c", _ASK_FOR_DATA_FOLDER, "-c", "quit"]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if not result.stdout:
        raise SetupError(f"The plug-in needs Neovim 0.12 or later, which {program} is not.")
    return Path(os.fsdecode(result.stdout))

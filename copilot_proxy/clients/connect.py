"""`copilot-proxy connect`: one editor's settings, ready to paste."""

import shutil
import sysconfig
import textwrap

from copilot_proxy.clients.discovery import find_server
from copilot_proxy.editor_setups.setups import KEY_PLACEHOLDER, setups
from copilot_proxy.editor_setups.templates import TEMPLATES
from copilot_proxy.errors import SetupError

WIDTH = 80

_ALIASES = {
    **dict.fromkeys(["vscode", "vs-code", "code", "vscode-copilot"], "copilot"),
    **dict.fromkeys(["tabby", "intellij", "pycharm"], "jetbrains"),
    "nvim": "neovim",
    "llama.vim": "vim",
    "python": "openai",
}
# VS Code and Zed allow comments in their JSON.
_COMMENTS = {"json": "// ", "lua": "-- ", "vim": '" '}


def list_editors() -> str:
    rows = (f"  {name:<11}{setup.title}" for name, setup in TEMPLATES.items())
    ending = "Only copilot needs a GitHub sign-in."
    return "\n".join(["copilot-proxy connect EDITOR, where EDITOR is one of:", *rows, ending])


def settings_for(editor: str, url: str | None, api_key: str | None) -> str:
    """The prose is in comments, so that the whole can go into the editor's file."""
    name = _ALIASES.get(editor.lower(), editor.lower())
    if name not in TEMPLATES:
        raise SetupError(f"There are no settings for {editor!r}. Choose {', '.join(TEMPLATES)}.")
    server = find_server(url, api_key)
    # An editor's PATH seldom has our virtual environment on it.
    program = shutil.which("copilot-proxy", path=sysconfig.get_path("scripts")) or "copilot-proxy"
    setup = setups(server.url, model=server.model, key=server.key, command=[program])[name]

    paragraphs = [f"{setup.title}. {setup.steps}", setup.note]
    if server.key == KEY_PLACEHOLDER:
        paragraphs.append(
            f"Replace {KEY_PLACEHOLDER} with a key from `copilot-proxy keys add NAME`."
        )
    lines = (
        _COMMENTS.get(setup.language, "# ") + line
        for paragraph in paragraphs
        for line in textwrap.wrap(paragraph, WIDTH, break_on_hyphens=False)
    )
    return "\n".join([*lines, "", setup.text])

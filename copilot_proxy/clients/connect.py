"""`copilot-proxy connect`: one editor's settings, ready to paste."""

import textwrap

from copilot_proxy.clients.discovery import find_server, is_found_by_editors
from copilot_proxy.clients.vscode.install import install_extension
from copilot_proxy.editor_setups.setups import KEY_PLACEHOLDER, setups
from copilot_proxy.editor_setups.templates import TEMPLATES
from copilot_proxy.errors import SetupError

WIDTH = 80

_ALIASES = {
    **dict.fromkeys(["vs-code", "code", "codium", "vscodium", "code-server"], "vscode"),
    **dict.fromkeys(["tabby", "intellij", "pycharm"], "jetbrains"),
    "vscode-copilot": "copilot",
    "llama.vscode": "llama-vscode",
    "hx": "helix",
    "eglot": "emacs",
    "nvim": "neovim",
    "llama.vim": "vim",
    "python": "openai",
}
# VS Code and Zed allow comments in their JSON.
_COMMENTS = {"json": "// ", "lisp": ";; ", "lua": "-- ", "vim": '" '}


def list_editors() -> str:
    rows = (f"  {name:<14}{setup.title}" for name, setup in TEMPLATES.items())
    ending = "Only copilot needs a GitHub sign-in."
    return "\n".join(["copilot-proxy connect EDITOR, where EDITOR is one of:", *rows, ending])


def settings_for(editor: str, url: str | None, api_key: str | None) -> str:
    """Return the editor's settings. The prose is in comments, so all of it can be pasted."""
    name = _known_name(editor)
    server = find_server(url, api_key)
    setup = setups(
        server.url,
        model=server.model,
        key=server.key,
        is_found_by_editors=is_found_by_editors(url),
    )[name]

    paragraphs = [f"{setup.title}. {setup.steps}", setup.note]
    if KEY_PLACEHOLDER in setup.text:
        paragraphs.append(
            f"Replace {KEY_PLACEHOLDER} with a key from `copilot-proxy keys add NAME`."
        )
    lines = (
        _COMMENTS.get(setup.language, "# ") + line
        for paragraph in paragraphs
        for line in textwrap.wrap(paragraph, WIDTH, break_on_hyphens=False)
    )
    return "\n".join([*lines, "", setup.text])


def install_in(editor: str, url: str | None, api_key: str | None) -> str:
    if _known_name(editor) != "vscode":
        raise SetupError(
            f"--install is for vscode alone. Without it, {editor}'s steps are printed."
        )
    server = None if is_found_by_editors(url) else find_server(url, api_key)
    program = install_extension(server.url if server else None)
    lines = [f"Installed with {program}. Reload any window that is open, and type in a file."]
    if api_key or (server and server.key):
        lines.append('The editor keeps the key itself: there, run "Copilot Proxy: Set API Key".')
    return "\n".join(lines)


def _known_name(editor: str) -> str:
    name = _ALIASES.get(editor.lower(), editor.lower())
    if name not in TEMPLATES:
        raise SetupError(f"There are no settings for {editor!r}. Choose {', '.join(TEMPLATES)}.")
    return name

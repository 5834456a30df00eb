"""`copilot-proxy connect`: one editor's settings, ready to paste."""

import json
import logging
import re
import textwrap
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from copilot_proxy.clients.discovery import docker_config, own_server
from copilot_proxy.clients.neovim.install import PLUGIN, install_plugin
from copilot_proxy.clients.vscode.install import install_extension
from copilot_proxy.config.sources import keys_file_in
from copilot_proxy.deploy.compose.access import keys_file_of
from copilot_proxy.deploy.compose.owner import read_owner_token
from copilot_proxy.editor_setups.setups import ANY_MODEL, KEY_PLACEHOLDER, setups
from copilot_proxy.editor_setups.templates import TEMPLATES
from copilot_proxy.errors import SetupError
from copilot_proxy.network.addresses import is_beyond_loopback, local_url
from copilot_proxy.network.client import Endpoint, NoAnswer, ask
from copilot_proxy.service.launch import launch_for_editor
from copilot_proxy.service.running import find_server
from copilot_proxy.settings import load_settings

logger = logging.getLogger(__name__)

WIDTH = 80
TIMEOUT_SECONDS = 3

_KEY_IN_URL = re.compile(r"/key/([^/]+)$")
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


class _Server(NamedTuple):
    url: str
    key: str | None
    is_found_by_editors: bool  # if so, the language server is given no URL, and checks it itself
    model: str = ANY_MODEL


def list_editors() -> str:
    rows = (f"  {name:<14}{setup.title}" for name, setup in TEMPLATES.items())
    ending = "Only copilot needs a GitHub sign-in."
    return "\n".join(["copilot-proxy connect EDITOR, where EDITOR is one of:", *rows, ending])


def settings_for(editor: str, url: str | None, api_key: str | None) -> str:
    """Return the editor's settings. The prose is in comments, so all of it can be pasted."""
    name = _known_name(editor)
    server = _describe_server(url, api_key)
    setup = setups(
        server.url,
        model=server.model,
        key=server.key,
        is_found_by_editors=server.is_found_by_editors,
        neovim_plugin=PLUGIN,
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
    if (name := _known_name(editor)) not in ("vscode", "neovim"):
        raise SetupError(
            f"--install is for vscode and neovim. Without it, {editor}'s steps are printed."
        )
    server = _describe_server(url, api_key) if url or docker_config() or own_server() else None
    named = server if server and not server.is_found_by_editors else None
    if name == "neovim":
        return _install_in_neovim(named and named.url, named.key if named else api_key)
    program = install_extension(named and named.url)
    lines = [f"Installed with {program}. Reload any window that is open, and type in a file."]
    if api_key or (named and named.key):
        lines.append('The editor keeps the key itself: there, run "Copilot Proxy: Set API Key".')
    return "\n".join(lines)


def _install_in_neovim(url: str | None, key: str | None) -> str:
    folder = install_plugin(url, None if key == KEY_PLACEHOLDER else key)
    lines = [
        f"Installed for {url or 'your own server'}. Restart Neovim, and type in a file.",
        "`:help copilot-proxy` has the keys. If you use lazy.nvim, add this to its list:",
        f"  {{ dir = {json.dumps(str(folder), ensure_ascii=False)} }},",
    ]
    if key == KEY_PLACEHOLDER:
        lines.append("This server needs a key: run this again with --api-key.")
    return "\n".join(lines)


def _describe_server(url: str | None, api_key: str | None) -> _Server:
    if not url and (config := docker_config()):
        stack = _ask_about(Endpoint.named(config.url, api_key), is_found_by_editors=False)
        # A shared stack's settings get passed around, so they never hold the owner's token.
        is_private = not (is_beyond_loopback(config.host) or keys_file_of(config))
        return stack._replace(key=stack.key or read_owner_token()) if is_private else stack
    if url:
        base, *in_url = _KEY_IN_URL.split(Endpoint.named(url).base)
        key = (api_key or unquote("".join(in_url))).strip() or None
        return _ask_about(Endpoint.named(base, key), is_found_by_editors=False)
    if server := own_server():
        # With no token, its answer tells whether other clients need a key.
        endpoint = replace(server.endpoint(api_key), owner_token=None)
        return _ask_about(endpoint, is_found_by_editors=server == find_server())
    settings, editors = load_settings({}), launch_for_editor().settings()
    if not (settings.port and editors.port):
        raise SetupError("The server takes any free port, so start it first, or give its --url.")
    logger.warning("No server of yours is running. `copilot-proxy start` starts one.")
    has_keys = settings.keys_file or editors.keys_file or keys_file_in(Path())
    place = settings if settings.model_fields_set & {"host", "port", "published_on"} else editors
    url = local_url(str(place.published_on or place.host), place.port)
    return _Server(url, api_key or (KEY_PLACEHOLDER if has_keys else None), True)


def _ask_about(endpoint: Endpoint, *, is_found_by_editors: bool) -> _Server:
    server = _Server(endpoint.base, endpoint.api_key, is_found_by_editors)
    try:
        reply = ask(endpoint, "/v1/models", seconds=TIMEOUT_SECONDS)
    except NoAnswer as error:
        logger.warning("%s", error)
        return server
    if reply.status_code == 401:
        if server.key:
            place = endpoint.place
            raise SetupError(f"{place} refuses this key. `copilot-proxy keys add NAME` makes one.")
        return server._replace(key=KEY_PLACEHOLDER)
    try:
        return server._replace(model=str(reply.json()["data"][0]["id"]))
    except (ValueError, LookupError, TypeError):
        logger.warning("%s answered %d, and named no model.", endpoint.place, reply.status_code)
        return server


def _known_name(editor: str) -> str:
    name = _ALIASES.get(editor.lower(), editor.lower())
    if name not in TEMPLATES:
        raise SetupError(f"There are no settings for {editor!r}. Choose {', '.join(TEMPLATES)}.")
    return name

"""Each editor's settings for one server, as `connect`, the banner and the playground show them."""

import json
import os
import shlex
import shutil
import sysconfig
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from string import Template
from urllib.parse import quote, urlsplit

from copilot_proxy.config.optimizations import DEFAULT_MIN_CONFIDENCE
from copilot_proxy.editor_setups.templates import TEMPLATES, Setup
from copilot_proxy.network.addresses import is_loopback

ANY_MODEL = "codegen"  # every name means the loaded model, and FauxPilot's users know this one
KEY_PLACEHOLDER = "YOUR_KEY"
PROGRAM = "copilot-proxy"


def setups(
    url: str,
    *,
    model: str = ANY_MODEL,
    key: str | None = None,
    command: Sequence[str] = (),
    is_found_by_editors: bool = False,
    neovim_plugin: Path | None = None,
) -> dict[str, Setup]:
    """Fill in each editor's settings, keyed by the name that `connect` takes.

    `url` has no /v1, and `command` is how an editor runs this program.
    A language server that is given no URL finds the server on this machine, or starts it.
    `neovim_plugin` is the plug-in's folder, if the editor is on this machine.
    """
    parts = urlsplit(url)
    # Whoever reaches the server from another machine has a copy of the program there.
    command = command or [own_program() if is_loopback(parts.hostname or "") else PROGRAM]
    url_flag = [] if is_found_by_editors else ["--url", url]
    program, *arguments = map(_quoted, [*command, "lsp", *url_flag])
    texts = {
        "url": url,
        # For clients that have no setting for a key.
        "url_with_key": f"{url}/key/{quote(key, safe='')}" if key else url,
        "scheme": parts.scheme,
        "host": parts.netloc.removesuffix(f":{parts.port}"),
        "port": str(parts.port or (443 if parts.scheme == "https" else 80)),
        "path": parts.path,
        "model": model,
        "min_confidence": str(DEFAULT_MIN_CONFIDENCE),
        "key": key or "",
        "any_key": key or "any",
    }
    header = ["-H", f"Authorization: Bearer {key}"] if key else []
    values = {name: _quoted(text)[1:-1] for name, text in texts.items()} | {
        "program": program,
        "arguments": ", ".join(arguments),
        "lisp_command": " ".join([program, *arguments]),
        "install_command": shlex.join([*command, "connect", "vscode", "--install", *url_flag]),
        "load_plugin": _load_neovim_plugin(neovim_plugin),
        "curl_target": shlex.join([f"{url}/v1/completions", *header]),
    }

    def fill(template: str) -> str:
        lines = (line for line in template.strip().split("\n") if key or "$key" not in line)
        return Template("\n".join(lines)).substitute(values)

    return {name: replace(row, text=fill(row.text)) for name, row in TEMPLATES.items()}


def own_program() -> str:
    """Return this program's full path, as an editor's PATH seldom has our virtual environment."""
    if "COPILOT_PROXY_PUBLISHED_ON" in os.environ:
        return PROGRAM  # this is Compose's container, whose paths mean nothing to an editor
    found = shutil.which(PROGRAM, path=sysconfig.get_path("scripts")) or shutil.which(PROGRAM)
    return str(Path(found).absolute()) if found else PROGRAM


def _load_neovim_plugin(folder: Path | None) -> str:
    if folder is None:
        return f"-- First run: {PROGRAM} connect neovim --install"
    entry = str(folder).replace(",", r"\,")  # the option is a list
    return f"vim.opt.runtimepath:append({_quoted(entry)})"


def _quoted(text: str) -> str:
    """Quote the text for any of the templates' languages, which agree on printable text."""
    return json.dumps("".join(filter(str.isprintable, text)), ensure_ascii=False)

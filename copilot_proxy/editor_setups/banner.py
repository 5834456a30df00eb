"""The text that ends start-up: where the server is, and how to use it."""

import shlex
from ipaddress import ip_address
from textwrap import indent

from copilot_proxy.editor_setups.setups import KEY_PLACEHOLDER, own_program, setups
from copilot_proxy.network.addresses import local_url


def banner(summary: str, host: str, port: int, *, has_keys: bool = False) -> str:
    url = local_url(host, port)
    is_open = not (has_keys or ip_address(host).is_loopback)
    warning = f"Warning: anyone who can reach {host} can use this.\n" if is_open else ""
    known = setups(url, key=KEY_PLACEHOLDER if has_keys else None)
    curl, copilot = known["curl"], known["copilot"]
    connect = f"{shlex.quote(own_program())} connect"
    return f"""
Serving {summary}
Ready at {url}
{warning}
Try it in a browser at {url}/, or:
  {curl.text}

For VS Code, with no GitHub account:
  {connect} vscode --install
For Neovim, JetBrains, Zed, Helix, Emacs and others:
  {connect}

{copilot.title}, in your user settings.json (it ignores a workspace's):
{indent(copilot.text, "  ")}
"""

"""The commands for editors. They import the rest when run, so that --help stays quick."""

import logging
from typing import Annotated

from typer import Argument, Option, Typer

from copilot_proxy.editor_setups.templates import TEMPLATES

ApiKey = Annotated[
    str | None, Option(envvar="COPILOT_PROXY_API_KEY", help="For a server that has keys.")
]


def connect(
    editor: Annotated[str | None, Argument(help=f"One of {', '.join(TEMPLATES)}.")] = None,
    url: Annotated[
        str | None, Option(help="The server.", show_default="the one that `serve` starts here")
    ] = None,
    api_key: ApiKey = None,
) -> None:
    """Print an editor's settings for this server. With no editor, list them."""
    from copilot_proxy.clients.connect import list_editors, settings_for

    print(settings_for(editor, url, api_key) if editor else list_editors())


def lsp(
    url: Annotated[str, Option(help="The server.")] = "http://127.0.0.1:5000",
    api_key: ApiKey = None,
    stdio: Annotated[bool, Option("--stdio", hidden=True)] = True,  # some editors always pass it
) -> None:
    """Run a language server that gives inline suggestions. An editor starts it."""
    from copilot_proxy.clients.lsp.proxy import Proxy
    from copilot_proxy.clients.lsp.server import create_server

    # Its errors quote whole messages, code included, and editors keep our stderr in their logs.
    logging.getLogger("pygls").setLevel(logging.CRITICAL)
    create_server(Proxy(url, api_key)).start_io()


def register(app: Typer) -> None:
    app.command()(connect)
    app.command()(lsp)

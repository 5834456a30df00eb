"""The commands for editors. They import the rest when run, so that --help stays quick."""

import logging
from typing import Annotated

from typer import Argument, Option, Typer

from copilot_proxy.editor_setups.templates import TEMPLATES

ApiKey = Annotated[
    str | None,
    Option(envvar="COPILOT_PROXY_API_KEY", help="For a server that has keys.", show_default="none"),
]


def connect(
    editor: Annotated[
        str | None, Argument(help=f"One of {', '.join(TEMPLATES)}.", show_default="list them")
    ] = None,
    url: Annotated[
        str | None, Option(help="The server.", show_default="the one on this machine")
    ] = None,
    api_key: ApiKey = None,
    install: Annotated[
        bool,
        Option("--install", help="Install our plug-in in VS Code or Neovim.", show_default="off"),
    ] = False,
) -> None:
    """Print an editor's settings for this server.

    Example: copilot-proxy connect vscode --install
    """
    from copilot_proxy.clients.connect import install_in, list_editors, settings_for

    if install:
        print(install_in(editor or "vscode", url, api_key))
    else:
        print(settings_for(editor, url, api_key) if editor else list_editors())


def lsp(
    url: Annotated[
        str | None,
        Option(help="The server.", show_default="the one on this machine, started if need be"),
    ] = None,
    api_key: ApiKey = None,
    stdio: Annotated[bool, Option("--stdio", hidden=True)] = True,  # some editors always pass it
    menu: Annotated[
        bool, Option("--menu", help="Also suggest in the completion menu.", show_default="off")
    ] = False,
) -> None:
    """Run a language server that gives inline suggestions. An editor starts it.

    Example: copilot-proxy lsp --url https://ai.example.com
    """
    from copilot_proxy.clients.lsp.server import create_server

    # Its errors quote whole messages, code included, and editors keep our stderr in their logs.
    logging.getLogger("pygls").setLevel(logging.CRITICAL)
    create_server(url, api_key, uses_menu=menu).start_io()


def register(app: Typer) -> None:
    app.command()(connect)
    app.command()(lsp)

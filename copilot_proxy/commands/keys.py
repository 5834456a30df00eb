"""`copilot-proxy keys`. Each command imports its own needs, so --help stays quick."""

import sys
from pathlib import Path
from typing import Annotated

import typer

keys = typer.Typer(help="Add, list and revoke keys. A running server follows at once.")

Name = Annotated[str, typer.Argument(help="Whose key it is, as the log will name it.")]
KeysFile = Annotated[
    str | None, typer.Option(help="As for serve.", show_default=".keys/keys.json", metavar="FILE")
]


def register(app: typer.Typer) -> None:
    app.add_typer(keys, name="keys", no_args_is_help=True)


@keys.command()
def add(
    name: Name,
    rate_limit: Annotated[
        int | None,
        typer.Option(min=0, help="Requests a minute; 0 is no limit.", show_default="the server's"),
    ] = None,
    keys_file: KeysFile = None,
) -> None:
    """Make a key and print it. It cannot be shown again.

    Example: copilot-proxy keys add ada --rate-limit 600
    """
    from copilot_proxy.access.keys import add_key

    path = _path(keys_file)
    secret = add_key(path, name, rate_limit=rate_limit)
    print(
        f"Added {name} to {path.absolute()}. The key is shown only now:",
        file=sys.stderr,
        flush=True,
    )
    print(secret)


@keys.command("list")
def list_keys(keys_file: KeysFile = None) -> None:
    """List the keys' names.

    Example: copilot-proxy keys list
    """
    from copilot_proxy.access.keys import read_keys

    found = read_keys(_path(keys_file))
    if not found:
        print("There are no keys, so the server lets nobody in.", file=sys.stderr)
    width = max((len(key.name) for key in found), default=0)
    for key in found:
        limit = f"  {key.rate_limit} requests a minute" if key.rate_limit else ""
        limit = "  no rate limit" if key.rate_limit == 0 else limit
        print(f"{key.name:{width}}  added {key.created:%Y-%m-%d}{limit}")


@keys.command()
def revoke(name: Name, keys_file: KeysFile = None) -> None:
    """End a key. Revoking the last one leaves the server closed to all.

    Example: copilot-proxy keys revoke ada
    """
    from copilot_proxy.access.keys import revoke_key

    revoke_key(_path(keys_file), name)
    print(f"Revoked {name}.")


def _path(flag: str | None) -> Path:
    from copilot_proxy.access.keys import DEFAULT_KEYS_FILE
    from copilot_proxy.service.running import background_server
    from copilot_proxy.settings import load_settings

    path = load_settings({"keys_file": flag}).keys_file or DEFAULT_KEYS_FILE
    in_use = (server := background_server()) and server.keys_file
    if in_use and in_use.resolve() != path.resolve():
        print(f"The running server reads other keys: --keys-file {in_use}", file=sys.stderr)
    return path

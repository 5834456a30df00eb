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
Workspaces = Annotated[
    list[Path] | None,
    typer.Option(
        help="A project that the key may draw on. Repeat it.", show_default="none", metavar="DIR"
    ),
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
    workspace: Workspaces = None,
    keys_file: KeysFile = None,
) -> None:
    """Make a key and print it. It cannot be shown again.

    Example: copilot-proxy keys add ada --workspace ~/code/shop
    """
    from copilot_proxy.access.keys import add_key

    path = _path(keys_file)
    secret = add_key(path, name, rate_limit=rate_limit, workspaces=workspace or ())
    _report(f"Added {name} to", path)
    print("The key is shown only now:", file=sys.stderr, flush=True)
    print(secret)


@keys.command("list")
def list_keys(keys_file: KeysFile = None) -> None:
    """List the keys, with the projects that each may draw on.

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
        for folder in key.workspaces:
            print(f"{'':{width}}  draws on {folder}")


@keys.command()
def grant(name: Name, workspace: Workspaces = None, keys_file: KeysFile = None) -> None:
    """Set the projects that a key may draw on, in place of those that it had.

    Example: copilot-proxy keys grant ada --workspace ~/code/shop --workspace ~/code/blog
    """
    from copilot_proxy.access.keys import set_workspaces

    set_workspaces(path := _path(keys_file), name, workspace or ())
    _report(f"Set {name}'s workspaces in", path)


@keys.command()
def revoke(name: Name, keys_file: KeysFile = None) -> None:
    """End a key. Revoking the last one leaves the server closed to all.

    Example: copilot-proxy keys revoke ada
    """
    from copilot_proxy.access.keys import revoke_key

    revoke_key(path := _path(keys_file), name)
    _report(f"Revoked {name} in", path)


def _path(flag: str | None) -> Path:
    from copilot_proxy.service.keys_in_use import keys_file_to_edit
    from copilot_proxy.settings import load_settings

    return keys_file_to_edit(load_settings({"keys_file": flag}))


def _report(change: str, path: Path) -> None:
    from copilot_proxy.service.keys_in_use import readers_of

    print(f"{change} {path.absolute()}. {readers_of(path)}", file=sys.stderr, flush=True)

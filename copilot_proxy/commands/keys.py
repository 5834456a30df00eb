"""`copilot-proxy keys`. Each command imports its own needs, so --help stays quick."""

import re
import sys
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from copilot_proxy.errors import SetupError

if TYPE_CHECKING:
    from copilot_proxy.access.keys import Key

WHEN = "A last day, as 2031-01-31; a time from now, as 30m, 12h or 90d; or never."
_UNITS = {"m": timedelta(minutes=1), "h": timedelta(hours=1), "d": timedelta(days=1)}

keys = typer.Typer(help="Add, list, rotate and revoke keys. A running server follows at once.")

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
    expires: Annotated[str, typer.Option(help=WHEN, metavar="WHEN")] = "never",
    keys_file: KeysFile = None,
) -> None:
    """Make a key and print it. It cannot be shown again.

    Example: copilot-proxy keys add ada --workspace ~/code/shop
    """
    from copilot_proxy.access.keys import add_key

    path, end = _path(keys_file), _expiry(expires)
    secret = add_key(path, name, rate_limit=rate_limit, workspaces=workspace or (), expires=end)
    _report(f"Added {name} to", path)
    _hand_over(secret)


@keys.command("list")
def list_keys(keys_file: KeysFile = None) -> None:
    """List the keys, with the last use, expiry and projects of each.

    Example: copilot-proxy keys list
    """
    from copilot_proxy.access.keys import has_passed, read_keys

    found = read_keys(_path(keys_file))
    if not found:
        print("There are no keys, so the server lets nobody in.", file=sys.stderr)
    width, last_use = max((len(key.name) for key in found), default=0), _read_last_use()
    for key in found:
        print(f"{key.name:{width}}", *_describe(key, last_use.get(key.id)), sep="  ")
        for end in (key.end_of(old.sha256) for old in key.old_secrets):
            if end and not has_passed(end):
                print(f"{'':{width}}  an older key works until {_local(end)}")
        for folder in key.workspaces:
            print(f"{'':{width}}  draws on {folder}")


@keys.command()
def rotate(
    name: Name,
    grace: Annotated[
        str | None,
        typer.Option(
            help="How long the old key goes on working: 30m, 12h or 7d, or its last day.",
            show_default="it ends at once",
            metavar="WHEN",
        ),
    ] = None,
    keys_file: KeysFile = None,
) -> None:
    """Replace a key, and print the new one. Its limit, projects, expiry and statistics stay.

    Example: copilot-proxy keys rotate ada --grace 24h
    """
    from copilot_proxy.access.keys import rotate_key

    end = None if grace is None else _moment(grace)
    secret = rotate_key(path := _path(keys_file), name, grace_ends=end)
    _report(f"Rotated {name} in", path)
    fate = f"ends by {_local(end)}" if end else "has ended"
    print(f"The old key {fate}.", file=sys.stderr)
    _hand_over(secret)


@keys.command()
def expire(
    name: Name, when: Annotated[str, typer.Argument(help=WHEN)], keys_file: KeysFile = None
) -> None:
    """Set when a key ends. This also renews one that has expired.

    Example: copilot-proxy keys expire ada 90d
    """
    from copilot_proxy.access.keys import set_expiry

    set_expiry(path := _path(keys_file), name, end := _expiry(when))
    _report(f"Set {name}'s expiry to {_local(end) if end else 'never'} in", path)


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


def _expiry(text: str) -> datetime | None:
    return None if text.lower() == "never" else _moment(text)


def _moment(text: str) -> datetime:
    """Read a time from now, or a date, which lasts to its end by this machine's clock."""
    now = datetime.now().astimezone().replace(microsecond=0)
    try:
        if span := re.fullmatch(r"(\d+)([mhd])", text.lower()):
            moment = now + int(span[1]) * _UNITS[span[2]]
        else:
            moment = datetime.combine(date.fromisoformat(text), time(23, 59, 59)).astimezone()
    except (ValueError, OverflowError, OSError):
        raise SetupError(
            f"{text!r} is neither a date such as 2031-01-31 nor a time such as 30m, 12h or 90d."
        ) from None
    if moment <= now:
        raise SetupError(f"{text} is not in the future.")
    return moment


def _describe(key: "Key", last_use: datetime | None) -> list[str]:
    from copilot_proxy.access.keys import has_passed

    facts = [
        f"added {key.created:%Y-%m-%d}",
        f"last used {_local(last_use)}" if last_use else "no use recorded",
    ]
    if key.expires:
        facts.append(f"{'EXPIRED' if has_passed(key.expires) else 'expires'} {_local(key.expires)}")
    if key.rate_limit is not None:
        facts.append(f"{key.rate_limit} requests a minute" if key.rate_limit else "no rate limit")
    return facts


def _read_last_use() -> dict[str, datetime]:
    from copilot_proxy.usage.store import Store, StoreFailure, store_file

    try:
        has_store = store_file().exists()
        return Store(store_file()).read_activity(str(date.max)).last_use if has_store else {}
    except (StoreFailure, OSError) as failure:
        print(f"The keys' last use is unknown. {failure}", file=sys.stderr)
        return {}


def _local(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def _hand_over(secret: str) -> None:
    print("The key is shown only now:", file=sys.stderr, flush=True)
    print(secret)


def _path(flag: str | None) -> Path:
    from copilot_proxy.service.keys_in_use import keys_file_to_edit
    from copilot_proxy.settings import load_settings

    return keys_file_to_edit(load_settings({"keys_file": flag}))


def _report(change: str, path: Path) -> None:
    from copilot_proxy.service.keys_in_use import readers_of

    print(f"{change} {path.absolute()}. {readers_of(path)}", file=sys.stderr, flush=True)

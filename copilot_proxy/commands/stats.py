"""The `stats` command. It imports the rest when run, so that --help stays quick."""

from typing import Annotated

from typer import Option, Typer

from copilot_proxy.commands.editors import ApiKey
from copilot_proxy.commands.measure import AsJson


def stats(
    days: Annotated[int, Option(min=1, help="How far back to look, today included.")] = 30,
    url: Annotated[
        str | None, Option(help="The server.", show_default="the one that runs here")
    ] = None,
    api_key: ApiKey = None,
    as_json: AsJson = False,
) -> None:
    """Show how many suggestions you were shown and accepted, by day and by language.

    Example: copilot-proxy stats --days 7
    """
    from copilot_proxy.clients.stats import fetch_stats, print_stats

    found = fetch_stats(url, api_key, days)
    if as_json:
        print(found.model_dump_json(indent=2, exclude_none=True))
    else:
        print_stats(found, days)


def register(app: Typer) -> None:
    app.command()(stats)

"""The `stats` command. It imports the rest when run, so that --help stays quick."""

from typing import Annotated

from typer import BadParameter, Context, Option, Typer

from copilot_proxy.commands.editors import ApiKey
from copilot_proxy.commands.measure import AsJson


def stats(
    context: Context,
    days: Annotated[int, Option(min=1, help="How far back to look, today included.")] = 30,
    url: Annotated[
        str | None, Option(help="The server.", show_default="the one that runs here")
    ] = None,
    api_key: ApiKey = None,
    as_json: AsJson = False,
    team: Annotated[
        bool,
        Option("--team", help="Show each key's figures. Only for the owner.", show_default="off"),
    ] = False,
) -> None:
    """Show how many suggestions you were shown and accepted, by day and by language.

    Example: copilot-proxy stats --days 7
    """
    from copilot_proxy.clients import stats as client

    # A key in the environment is meant for the user's editors, and is passed over.
    source = context.get_parameter_source("api_key")
    if team and source and source.name == "COMMANDLINE":
        raise BadParameter("--team is for the server's owner. No key opens it.")
    if team and as_json:
        print(client.fetch_team_stats(url, days).model_dump_json(indent=2))
    elif team:
        client.print_team_stats(client.fetch_team_stats(url, days))
    elif as_json:
        print(client.fetch_stats(url, api_key, days).model_dump_json(indent=2, exclude_none=True))
    else:
        client.print_stats(client.fetch_stats(url, api_key, days), days)


def register(app: Typer) -> None:
    app.command()(stats)

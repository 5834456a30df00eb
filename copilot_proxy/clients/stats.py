"""`copilot-proxy stats`: the server's counts of use, as a table."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import date
from typing import Literal, TypeVar

from pydantic import BaseModel, ValidationError
from rich.console import Console
from rich.table import Column, Table

from copilot_proxy.clients.discovery import find_endpoint
from copilot_proxy.errors import SetupError
from copilot_proxy.network.client import Endpoint, ask
from copilot_proxy.service.running import running_servers
from copilot_proxy.usage.store import MEASURES, Counts
from copilot_proxy.usage.team import Figures, TeamStats

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 10
TITLES = "Shown", "Accepted", "Share", "Inferred", "Characters saved", "Next edits"
INFERRED = "Inferred: accepted, to judge by the next request of an editor that does not say."
WAIT_TITLES = "Median wait", "95% within"
OWNER_ONLY = (
    "Only the server's owner may see the team's statistics. Run this on its machine, "
    "in the account that runs it; with Docker, in its container."
)

Reply = TypeVar("Reply", bound=BaseModel)


class Row(Counts):
    day: date
    language: str


class Stats(BaseModel):
    version: Literal[1] = 1
    today: date
    days: list[Row]
    warning: str | None = None


def fetch_stats(url: str | None, api_key: str | None, days: int) -> Stats:
    endpoint = find_endpoint(url, api_key)
    advice = f"{endpoint.place} counts by key: pass --api-key, or set COPILOT_PROXY_API_KEY."
    return _fetch(endpoint, f"/v1/stats?days={days}", Stats, refusals={401: advice})


def fetch_team_stats(url: str | None, days: int) -> TeamStats:
    """Ask as the owner, and so with no key: a request with one counts as that key's."""
    own = (server for server in running_servers() if url and server.url == url.rstrip("/"))
    endpoint = server.endpoint() if (server := next(own, None)) else find_endpoint(url, None)
    refusals = {401: OWNER_ONLY, 403: OWNER_ONLY}
    return _fetch(endpoint, f"/v1/stats/team?days={days}", TeamStats, refusals)


def _fetch(endpoint: Endpoint, path: str, shape: type[Reply], refusals: dict[int, str]) -> Reply:
    reply = ask(endpoint, path, seconds=TIMEOUT_SECONDS)
    if reply.status_code in refusals:
        raise SetupError(refusals[reply.status_code])
    try:
        return shape.model_validate_json(reply.content)
    except ValidationError:
        answer = f"{reply.status_code}: {reply.text[:300]!r}"
        raise SetupError(f"{endpoint.place} gave no counts. It answered {answer}") from None


def print_team_stats(stats: TeamStats) -> None:
    if stats.warning:
        logger.warning("%s", stats.warning)
    columns = (Column(title, justify="right") for title in (*TITLES, *WAIT_TITLES))
    table = Table("Key", *columns, "Last use", box=None)
    others = {"(owner)": stats.owner, "(other keys)": stats.other_keys}
    rows = stats.keys | {label: row for label, row in others.items() if row.last_use or row.shown}
    for label, figures in rows.items():
        table.add_row(label, *_team_cells(figures))
    table.add_row("Total", *_team_cells(stats.total), style="bold")
    print(f"From {stats.first_day} to {stats.today}")
    _print_whole(table)


def _team_cells(row: Figures) -> list[str]:
    waits = ("" if ms is None else f"{ms:,} ms" for ms in (row.median_wait_ms, row.p95_wait_ms))
    last_use = f"{row.last_use.astimezone():%Y-%m-%d %H:%M}" if row.last_use else ""
    return [*_cells([row]), *waits, last_use]


def _print_whole(table: Table) -> None:
    """Print at the table's own width: to fit a narrow terminal, rich would cut digits off."""
    Console(markup=False, width=1000).print(table)


def print_stats(stats: Stats, days: int) -> None:
    if stats.warning:
        logger.warning("%s", stats.warning)
    if not stats.days:
        period = "today" if days == 1 else f"in the last {days} days"
        print(f"No suggestion was shown {period}. `copilot-proxy connect` sets up an editor.")
        return
    by_day, by_language = defaultdict(list), defaultdict(list)
    for row in stats.days:
        by_day[str(row.day)].append(row)
        by_language[row.language].append(row)
    best_first = sorted(by_language.items(), key=lambda item: -_saved(item[1]))

    table = Table("", *(Column(title, justify="right") for title in TITLES), box=None)
    for section in by_day.items(), best_first:
        for label, rows in section:
            table.add_row(label, *_cells(rows))
        table.add_row()
    table.add_row("Total", *_cells(stats.days), style="bold")
    _print_whole(table)
    if any(row.inferred for row in stats.days):
        print(f"\n{INFERRED}")


def _cells(rows: Sequence[Counts]) -> list[str]:
    total = sum((Counter(row.model_dump(include=set(MEASURES))) for row in rows), Counter[str]())
    return [
        f"{total['shown']:,}",
        f"{total['accepted']:,}",
        f"{total['accepted'] / total['shown']:.0%}" if total["shown"] else "",
        f"{total['inferred']:,}",
        f"{total['characters_saved']:,}",
        f"{total['edits_accepted']:,} of {total['edits_shown']:,}" if total["edits_shown"] else "",
    ]


def _saved(rows: Sequence[Row]) -> int:
    return sum(row.characters_saved for row in rows)

"""`copilot-proxy stats`: the server's counts of use, as a table."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from typing import Literal

from pydantic import BaseModel, ValidationError
from rich.console import Console
from rich.table import Column, Table

from copilot_proxy.clients.discovery import find_endpoint
from copilot_proxy.errors import SetupError
from copilot_proxy.network.client import ask

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 10
TITLES = "Shown", "Accepted", "Share", "Inferred", "Characters saved"
INFERRED = "Inferred: accepted, to judge by the next request of an editor that does not say."


class Row(BaseModel):
    day: date
    language: str
    shown: int
    accepted: int
    inferred: int
    characters_saved: int


class Stats(BaseModel):
    version: Literal[1] = 1
    today: date
    days: list[Row]
    warning: str | None = None


def fetch_stats(url: str | None, api_key: str | None, days: int) -> Stats:
    endpoint = find_endpoint(url, api_key)
    reply, place = ask(endpoint, f"/v1/stats?days={days}", seconds=TIMEOUT_SECONDS), endpoint.place
    if reply.status_code == 401:
        raise SetupError(f"{place} counts by key: pass --api-key, or set COPILOT_PROXY_API_KEY.")
    try:
        return Stats.model_validate_json(reply.content)
    except ValidationError:
        answer = f"{reply.status_code}: {reply.text[:300]!r}"
        raise SetupError(f"{place} gave no counts. It answered {answer}") from None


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
    Console(markup=False).print(table)
    if any(row.inferred for row in stats.days):
        print(f"\n{INFERRED}")


def _cells(rows: Sequence[Row]) -> list[str]:
    shown, accepted = sum(row.shown for row in rows), sum(row.accepted for row in rows)
    share, inferred = f"{accepted / shown:.0%}" if shown else "", sum(row.inferred for row in rows)
    return [f"{shown:,}", f"{accepted:,}", share, f"{inferred:,}", f"{_saved(rows):,}"]


def _saved(rows: Sequence[Row]) -> int:
    return sum(row.characters_saved for row in rows)

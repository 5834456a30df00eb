"""Keeps the counts in SQLite, so that several servers can add to one file."""

import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timezone
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from copilot_proxy.config.folders import state_folder
from copilot_proxy.errors import ProxyError

LOCK_SECONDS = 2

# The statements that lead to each version of the file from the one before.
_MIGRATIONS = [
    [
        """CREATE TABLE counts (
            owner TEXT, day TEXT, language TEXT, measure TEXT, count INTEGER,
            PRIMARY KEY (owner, day, language, measure)
        ) WITHOUT ROWID"""
    ],
    [
        """CREATE TABLE waits (
            owner TEXT, day TEXT, milliseconds INTEGER, count INTEGER,
            PRIMARY KEY (day, owner, milliseconds)
        ) WITHOUT ROWID""",
        "CREATE TABLE last_use (owner TEXT PRIMARY KEY, unix_time REAL) WITHOUT ROWID",
    ],
]
VERSION = len(_MIGRATIONS)

_ADD = """
    INSERT INTO counts VALUES (?, ?, ?, ?, ?)
    ON CONFLICT (owner, day, language, measure) DO UPDATE SET count = count + excluded.count
"""
_ADD_WAITS = """
    INSERT INTO waits VALUES (?, ?, ?, ?)
    ON CONFLICT (day, owner, milliseconds) DO UPDATE SET count = count + excluded.count
"""
_ADD_LAST_USE = """
    INSERT INTO last_use VALUES (?, ?)
    ON CONFLICT (owner) DO UPDATE SET unix_time = max(unix_time, excluded.unix_time)
"""


class Counts(BaseModel):
    shown: int = 0
    accepted: int = 0
    inferred: int = 0
    characters_saved: int = 0
    edits_shown: int = 0
    edits_accepted: int = 0


MEASURES = tuple(Counts.model_fields)


class Cell(NamedTuple):
    owner: str  # a key's id, or "" for the server's owner
    day: str  # as 2025-01-31
    language: str
    measure: str


class Wait(NamedTuple):
    owner: str
    day: str
    milliseconds: int


@dataclass(slots=True)
class Activity:
    """How long each owner waited for answers, and when each last called."""

    waits: Counter[Wait] = field(default_factory=Counter)
    last_use: dict[str, datetime] = field(default_factory=dict)

    def update(self, other: "Activity") -> None:
        self.waits.update(other.waits)
        for owner, moment in other.last_use.items():
            self.last_use[owner] = max(moment, self.last_use.get(owner, moment))


class StoreFailure(ProxyError):
    """The file cannot be used. It is left as it is."""


def store_file() -> Path:
    return state_folder() / "usage.sqlite3"


class Store:
    def __init__(self, path: Path) -> None:
        self._path = path

    def add(self, counts: Mapping[Cell, int], activity: Activity | None = None) -> None:
        """Add all of it in one transaction."""
        activity = activity or Activity()
        with self._transaction() as database:
            database.executemany(_ADD, [(*cell, count) for cell, count in counts.items()])
            database.executemany(_ADD_WAITS, [(*wait, n) for wait, n in activity.waits.items()])
            times = [(owner, moment.timestamp()) for owner, moment in activity.last_use.items()]
            database.executemany(_ADD_LAST_USE, times)

    def read(self, owner: str | None, first_day: str) -> Counter[Cell]:
        """Return one owner's counts, or with None everyone's."""
        with self._transaction() as database:
            whose = "" if owner is None else "owner = :owner AND"
            query = f"SELECT * FROM counts WHERE {whose} day >= :day"
            rows = database.execute(query, {"owner": owner, "day": first_day})
            return Counter({Cell(*cell): count for *cell, count in rows})

    def read_activity(self, first_day: str) -> Activity:
        """Return the waits since that day, and each last use, however long ago."""
        with self._transaction() as database:
            waits = database.execute("SELECT * FROM waits WHERE day >= ?", [first_day])
            times = database.execute("SELECT * FROM last_use")
            return Activity(
                Counter({Wait(*wait): count for *wait, count in waits}),
                {owner: datetime.fromtimestamp(time, timezone.utc) for owner, time in times},
            )

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.touch(mode=0o600)  # SQLite gives its journal the same mode
            with closing(sqlite3.connect(self._path, timeout=LOCK_SECONDS)) as database, database:
                database.execute("BEGIN IMMEDIATE")
                self._prepare(database)
                yield database
        except (OSError, sqlite3.Error) as error:
            cause = getattr(error, "strerror", error)
            raise StoreFailure(f"Cannot use {self._path}: {cause}.") from None

    def _prepare(self, database: sqlite3.Connection) -> None:
        [version] = database.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise StoreFailure(f"{self._path} needs a newer copilot-proxy.")
        if version < VERSION:
            for statement in chain.from_iterable(_MIGRATIONS[version:]):
                database.execute(statement)
            database.execute(f"PRAGMA user_version = {VERSION}")

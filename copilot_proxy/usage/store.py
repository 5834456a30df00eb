"""Keeps the counts in SQLite, so that several servers can add to one file."""

import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from copilot_proxy.errors import ProxyError

VERSION = 1
MEASURES = "shown", "accepted", "inferred", "characters_saved"
LOCK_SECONDS = 2

_CREATE = """
    CREATE TABLE counts (
        owner TEXT, day TEXT, language TEXT, measure TEXT, count INTEGER,
        PRIMARY KEY (owner, day, language, measure)
    ) WITHOUT ROWID
"""
_ADD = """
    INSERT INTO counts VALUES (?, ?, ?, ?, ?)
    ON CONFLICT (owner, day, language, measure) DO UPDATE SET count = count + excluded.count
"""


class Cell(NamedTuple):
    owner: str  # a key's hash, or "" for the server's owner
    day: str  # as 2025-01-31
    language: str
    measure: str


class StoreFailure(ProxyError):
    """The file cannot be used. It is left as it is."""


class Store:
    def __init__(self, path: Path) -> None:
        self._path = path

    def add(self, counts: Mapping[Cell, int]) -> None:
        """Add the counts in one transaction."""
        with self._transaction() as database:
            database.executemany(_ADD, [(*cell, count) for cell, count in counts.items()])

    def read(self, owner: str, first_day: str) -> Counter[Cell]:
        with self._transaction() as database:
            query = "SELECT * FROM counts WHERE owner = ? AND day >= ?"
            rows = database.execute(query, (owner, first_day))
            return Counter({Cell(*cell): count for *cell, count in rows})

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
        if not version:
            database.execute(_CREATE)
            database.execute(f"PRAGMA user_version = {VERSION}")

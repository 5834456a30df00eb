"""One workspace's text, word index and token ids, in SQLite."""

import sqlite3
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

import numpy as np

from copilot_proxy.config.files import make_private_folder
from copilot_proxy.engines.tokenizers.base import TokenIds
from copilot_proxy.project.files import Folder, Stamp

# Raise it with any change to the tables, or to which files are left out.
VERSION = 2
CHUNK_LINES = 10
COMMON_CHUNKS = 100  # a word that is in so many says little, and takes long to rank by
WAITING = "waiting"  # in place of a reason: the file is yet to be read
_CHUNK_BITS = 20  # a chunk's row id is its file's id, and then its number in so many bits

_TABLES = f"""
CREATE TABLE folders (path TEXT PRIMARY KEY);
CREATE TABLE unlisted (folder TEXT, reason TEXT, count INTEGER, UNIQUE (folder, reason));
CREATE TABLE state AS SELECT 0 AS holds_removed_words;
CREATE TABLE files (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- a changed file gets a new one
    path TEXT UNIQUE, folder TEXT, stem TEXT,
    times TEXT, size INTEGER, is_asked_for INTEGER, left_out TEXT);
CREATE INDEX by_folder ON files (folder);
CREATE INDEX by_stem ON files (stem);
CREATE INDEX by_reason ON files (left_out, path, size);
CREATE TABLE tokens (
    file INTEGER, vocabulary TEXT, ids BLOB, UNIQUE (file, vocabulary));
CREATE VIRTUAL TABLE chunks USING fts5(text, tokenize="ascii tokenchars '_'");
CREATE TRIGGER forget AFTER DELETE ON files BEGIN
    UPDATE state SET holds_removed_words = 1 WHERE old.left_out IS NULL;
    DELETE FROM tokens WHERE file = old.id;
    DELETE FROM chunks
    WHERE rowid >= old.id << {_CHUNK_BITS} AND rowid < (old.id + 1) << {_CHUNK_BITS};
END;
PRAGMA user_version = {VERSION};
"""
_SETTINGS = "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA cache_size = -32000"


class Unusable(sqlite3.DatabaseError):
    """The index must be built again, as after one of SQLite's own errors."""


class File(NamedTuple):
    id: int
    path: str
    size: int


class Hit(NamedTuple):
    file: File
    chunk_id: int


class Progress(NamedTuple):
    num_indexed: int
    num_waiting: int
    left_out: dict[str, int]  # by reason

    def describe(self) -> str:
        of_all = f" of {self.num_indexed + self.num_waiting:,}" if self.num_waiting else ""
        reasons = "; ".join(f"{count:,} {reason}" for reason, count in self.left_out.items())
        return f"{self.num_indexed:,}{of_all} files indexed" + (
            reasons and f". Left out: {reasons}"
        )


def read_progress(path: Path) -> Progress:
    """Return the progress of a stored index: all zeros if it is missing or damaged."""
    with suppress(sqlite3.DatabaseError), closing(Index(path)) as index:
        return index.progress()
    return Progress(0, 0, {})


class Index:
    """A connection to an index, for one thread at a time. Readers never wait for the writer."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._common_words: set[str] = set()
        existing = f"{path.absolute().as_uri()}?mode=rw"
        self._db = sqlite3.connect(existing, uri=True, timeout=30, check_same_thread=False)
        try:
            [(version,)] = self._db.execute("PRAGMA user_version")
            if version != VERSION:
                raise Unusable(f"it has version {version}")
            self._db.executescript(_SETTINGS)
        except sqlite3.Error:
            self.close()
            raise

    @staticmethod
    def create(path: Path) -> None:
        """Make an empty index in place of whatever was there."""
        for file in make_private_folder(path.parent).iterdir():
            file.unlink(missing_ok=True)
        path.touch(mode=0o600)  # SQLite gives its other files the same mode
        db = sqlite3.connect(path)
        db.executescript(f"PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; {_TABLES}")
        db.close()

    def close(self) -> None:
        self._db.close()

    # Writing

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def keep_folders(self, paths: Iterable[str]) -> None:
        """Forget all other folders, with their files."""
        self._db.execute("DELETE FROM folders")
        self._db.executemany("INSERT INTO folders VALUES (?)", zip(paths))
        for table in "files", "unlisted":
            self._db.execute(f"DELETE FROM {table} WHERE folder NOT IN (SELECT path FROM folders)")

    def keep_files(self, folder: Folder) -> int:
        """Make the folder's rows match the disk, and queue new or changed files for indexing.

        Return the number of rows that changed.
        """
        self._db.execute("DELETE FROM unlisted WHERE folder = ?", [folder.path])
        for reason, count in Counter(folder.left_out.values()).items():
            self._db.execute("INSERT INTO unlisted VALUES (?, ?, ?)", [folder.path, reason, count])
        query = "SELECT path, times, size, is_asked_for FROM files WHERE folder = ?"
        stored = set(self._db.execute(query, [folder.path]))
        current = {(path, *stamp) for path, stamp in folder.files.items()}
        for path, *_ in stored - current:
            self._db.execute("DELETE FROM files WHERE path = ?", [path])
        for path, *stamp in sorted(current - stored):
            row = path, folder.path, _stem(path[len(folder.path) :]), *stamp, WAITING
            self._db.execute("INSERT INTO files VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row)
        return len(stored ^ current)

    def erase_removed_text(self) -> None:
        """Leave no trace of deleted rows in the database's files.

        `secure_delete` overwrites the rows. But FTS5 keeps their words until its segments are
        merged, and the write-ahead log keeps old pages until it is emptied.
        """
        with self.writing():
            clear = "UPDATE state SET holds_removed_words = 0 WHERE holds_removed_words"
            if self._db.execute(clear).rowcount:
                self._db.execute("INSERT INTO chunks (chunks) VALUES ('optimize')")
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def add_text(self, file: File, text: str) -> None:
        if not self._settle(file, None):
            return
        lines = text.split("\n")
        starts = range(0, len(lines), CHUNK_LINES)
        chunks = ("\n".join(lines[start : start + CHUNK_LINES]) for start in starts)
        rows = enumerate(chunks, file.id << _CHUNK_BITS)
        self._db.executemany("INSERT INTO chunks (rowid, text) VALUES (?, ?)", rows)

    def leave_out(self, file: File, reason: str) -> None:
        self._settle(file, reason)

    def reconsider(self, reason: str) -> None:
        self._db.execute("UPDATE files SET left_out = ? WHERE left_out = ?", [WAITING, reason])

    def add_token_ids(self, file: File, vocabulary: str, ids: list[int]) -> None:
        row = vocabulary, np.array(ids, "<i4").tobytes(), file.id
        self._db.execute("REPLACE INTO tokens SELECT id, ?, ? FROM files WHERE id = ?", row)

    def _settle(self, file: File, reason: str | None) -> bool:
        """Take a file off the queue. Return False if it has changed, or another server took it."""
        update = "UPDATE files SET left_out = ? WHERE id = ? AND left_out = ?"
        return self._db.execute(update, [reason, file.id, WAITING]).rowcount > 0

    # Reading

    def folders(self) -> set[str]:
        return {path for (path,) in self._db.execute("SELECT path FROM folders")}

    def num_outside_changes(self) -> int:
        """Return a number that changes whenever another connection commits."""
        return int(self._db.execute("PRAGMA data_version").fetchone()[0])

    def progress(self) -> Progress:
        counts = Counter(dict(self._db.execute("SELECT left_out, count(*) FROM files GROUP BY 1")))
        counts.update(dict(self._db.execute("SELECT reason, sum(count) FROM unlisted GROUP BY 1")))
        return Progress(counts.pop(None, 0), counts.pop(WAITING, 0), dict(counts))

    def size(self) -> int:
        """Return the size of the indexed files, in bytes."""
        return int(
            self._db.execute("SELECT total(size) FROM files WHERE left_out IS NULL").fetchone()[0]
        )

    def left_out_as(self, reason: str) -> dict[File, Stamp]:
        query = "SELECT id, path, size, times, size, is_asked_for FROM files WHERE left_out = ?"
        return {File(*row[:3]): Stamp(*row[3:]) for row in self._db.execute(query, [reason])}

    def untokenized(self, vocabulary: str) -> list[File]:
        done = "SELECT 1 FROM tokens WHERE file = id AND vocabulary = ?"
        return self._files(f"+left_out IS NULL AND NOT EXISTS ({done}) ORDER BY id", vocabulary)

    def named(self, name: str) -> list[File]:
        """Return the files of this name, in any letter case and with any extension."""
        return self._files("stem = ? AND +left_out IS NULL", _stem(name))

    def beside(self, path: str, count: int) -> tuple[list[File], list[File]]:
        """Return the `count` files that sort before a path, and after it, nearest first."""
        before = self._files(
            "left_out IS NULL AND path < ? ORDER BY path DESC LIMIT ?", path, count
        )
        return before, self._files(
            "left_out IS NULL AND path > ? ORDER BY path LIMIT ?", path, count
        )

    def text(self, file: File) -> str:
        return self._chunks(file.id << _CHUNK_BITS, (file.id + 1) << _CHUNK_BITS)

    def passage(self, hit: Hit) -> str:
        """Return the hit's chunk and the next one, which shows how such code goes on."""
        return self._chunks(hit.chunk_id, hit.chunk_id + 2).strip("\n")

    def token_ids(self, files: Collection[File], vocabulary: str) -> TokenIds:
        """Return the files' ids, concatenated. A file has none until it is tokenized."""
        places = ",".join("?" * len(files))
        query = f"SELECT ids FROM tokens WHERE vocabulary = ? AND file IN ({places})"
        rows = self._db.execute(query, [vocabulary, *(file.id for file in files)])
        return np.frombuffer(b"".join([ids for (ids,) in rows]), "<i4")

    def num_chunks_with(self, word: str) -> int:
        """Count the chunks that hold a word. Return 0 if it is too common to be worth a search."""
        if word in self._common_words:
            return 0
        query = "SELECT count(*) FROM (SELECT 1 FROM chunks(?) LIMIT ?)"
        [(count,)] = self._db.execute(query, [_phrase(word), COMMON_CHUNKS])
        if count == COMMON_CHUNKS:
            self._common_words.add(word)
            return 0
        return int(count)

    def search(self, words: Iterable[str], count: int) -> list[Hit]:
        """Return the best chunks by BM25."""
        best = "SELECT rowid AS chunk, bm25(chunks) AS score FROM chunks(?) ORDER BY 2 LIMIT ?"
        query = f"""SELECT id, path, size, chunk FROM ({best})
            JOIN files ON id = chunk >> {_CHUNK_BITS} ORDER BY score"""
        match = " OR ".join(map(_phrase, words))
        rows = self._db.execute(query, [match, count]) if match else ()
        return [Hit(File(*file), chunk_id) for *file, chunk_id in rows]

    def _chunks(self, start: int, end: int) -> str:
        query = "SELECT text FROM chunks WHERE rowid >= ? AND rowid < ?"
        return "\n".join(text for (text,) in self._db.execute(query, [start, end]))

    def _files(self, condition: str, *values: object) -> list[File]:
        rows = self._db.execute(f"SELECT id, path, size FROM files WHERE {condition}", values)
        return list(starmap(File, rows))


def _stem(name: str) -> str:
    return name.lstrip(".").partition(".")[0].lower()


def _phrase(word: str) -> str:
    return '"' + word.replace('"', '""') + '"'

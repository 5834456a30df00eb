"""One folder's index, and the thread that keeps it true."""

import logging
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Event, Lock, Thread

from copilot_proxy.config.workspaces import index_path
from copilot_proxy.project import indexer
from copilot_proxy.project.index import File, Index, Progress, Unusable, read_progress
from copilot_proxy.project.vocabulary import Vocabulary
from copilot_proxy.project.watching import changed_folders

logger = logging.getLogger(__name__)

RETRY_SECONDS = 30
PROGRESS_SECONDS = 5
POLL_SECONDS = 0.05
# Only this process has the tokenizer. It tokenizes for so long a tick, and less while it is asked.
IDLE_SLICE, BUSY_SLICE = 0.75, 0.02
BUSY_SECONDS = 2.0
# The indexer runs from here: the server's own folder may be a project, with modules of any name.
_PACKAGES = Path(__file__).parents[2]


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.vocabulary: Vocabulary | None = None
        self.version = 0  # rises with each change to the index
        self.asked_at = -BUSY_SECONDS  # by the monotonic clock
        self._path = index_path(root)
        self._reader: Index | None = None
        self._reader_lock = Lock()
        self._is_damaged = False
        self._report_at: float | None = time.monotonic() + PROGRESS_SECONDS
        self._tokenizing: tuple[Vocabulary | None, list[File]] = None, []
        self._stop = Event()
        self._thread = Thread(target=self._keep, name="index", daemon=True)
        self._thread.start()

    @property
    def is_ready(self) -> bool:
        vocabulary, files_left = self._tokenizing
        is_tokenized = vocabulary is not None and vocabulary is self.vocabulary and not files_left
        return is_tokenized and not self._is_damaged

    @contextmanager
    def reading(self) -> Iterator[Index]:
        """Raises sqlite3.DatabaseError while there is no sound index. One is then on its way."""
        with self._reader_lock:
            if self._reader is None:
                raise Unusable("it is not open")
            try:
                yield self._reader
            except sqlite3.DatabaseError:
                self._is_damaged = True
                raise

    def progress(self) -> Progress:
        """A file counts as indexed once it is tokenized too."""
        indexed, waiting, left_out = read_progress(self._path)
        vocabulary, files_left = self._tokenizing
        num_left = min(len(files_left), indexed) if vocabulary else indexed
        return Progress(indexed - num_left, waiting + num_left, left_out)

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def _keep(self) -> None:
        is_new = False
        while not self._stop.is_set():
            try:
                if is_new:
                    Index.create(self._path)
                with closing(Index(self._path)) as index:
                    self._follow(index)
                is_new = False
            except (sqlite3.DatabaseError, OSError) as error:
                # A missing, old or damaged index is no fault, unless a new one fares no better.
                if is_new and self._reader is None:
                    logger.warning("Cannot index %s in %s: %s", self.root, self._path, error)
                    self._stop.wait(RETRY_SECONDS)
                is_new = True
            with self._reader_lock:
                if self._reader:
                    self._reader.close()
                self._reader, self._is_damaged, self._tokenizing = None, False, (None, [])

    def _follow(self, index: Index) -> None:
        """Until the index's file is replaced: another server may share it."""
        identity = self._path.stat().st_ino
        while not self._stop.is_set():
            folders = index.folders() | {""}
            for tick, changed in enumerate(changed_folders(self.root, folders, self._stop)):
                if self._is_damaged:
                    raise Unusable("a reader has found it damaged")
                if self._path.stat().st_ino != identity:
                    return
                if not tick:
                    self._scan()
                    self._note_change(index)
                elif changed and indexer.note_changes(index, self.root, changed):
                    indexer.read_waiting(index, self.root)
                    self._note_change(index)
                self._tokenize(index)
                self._report()
                if not tick and index.folders() != folders:
                    break

    def _scan(self) -> None:
        while (status := self._run_indexer()) < 0:  # a signal says nothing of the index
            if self._stop.wait(RETRY_SECONDS):
                return
        if status:
            raise Unusable("the indexer failed")
        # Not sooner: a stored index may hold files that have since been deleted or ignored.
        self._reader = self._reader or Index(self._path)

    def _run_indexer(self) -> int:
        command = [sys.executable, "-m", indexer.__name__, str(self.root), str(self._path)]
        with subprocess.Popen(command, cwd=_PACKAGES, stdin=subprocess.DEVNULL) as process:
            while process.poll() is None:
                if self._stop.wait(POLL_SECONDS):
                    process.kill()
                    return -1
                self._report()
        return process.returncode

    def _note_change(self, index: Index) -> None:
        vocabulary = self.vocabulary
        self._tokenizing = vocabulary, index.untokenized(vocabulary.name) if vocabulary else []
        self.version += 1

    def _tokenize(self, index: Index) -> None:
        """For a while, and the latest files first."""
        if self._tokenizing[0] is not self.vocabulary:
            self._note_change(index)
        vocabulary, files = self._tokenizing
        if not (vocabulary and files):
            return
        started_at, count = time.monotonic(), 0
        with index.writing():
            for file in reversed(files):
                ids = vocabulary.tokenizer.encode_plain(index.text(file))
                index.add_token_ids(file, vocabulary.name, ids)
                count, now = count + 1, time.monotonic()
                is_busy = now - self.asked_at < BUSY_SECONDS
                if now - started_at > (BUSY_SLICE if is_busy else IDLE_SLICE):
                    break
        self.version += 1
        del files[-count:]

    def _report(self) -> None:
        """Its progress now and then, and once what it left out."""
        if self._report_at is None or not (self.is_ready or time.monotonic() > self._report_at):
            return
        progress = self.progress()
        self._report_at = None if self.is_ready else time.monotonic() + PROGRESS_SECONDS
        if self.is_ready or self.vocabulary:
            logger.info("%s: %s", self.root, progress.describe())

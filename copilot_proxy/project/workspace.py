"""One folder's index, and the thread that keeps it up to date."""

import logging
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from threading import Event, Lock, Thread

from copilot_proxy.config.sources import CHECKOUT
from copilot_proxy.config.workspaces import (
    delete_index,
    index_path,
    prepare_index_folder,
    why_unfit,
)
from copilot_proxy.errors import ProxyError, SetupError
from copilot_proxy.project import indexer
from copilot_proxy.project.index import File, Index, Progress, Unusable, read_progress
from copilot_proxy.project.vocabulary import Vocabulary
from copilot_proxy.project.watching import changed_folders

logger = logging.getLogger(__name__)

RETRY_SECONDS = 30
PROGRESS_SECONDS = 5
POLL_SECONDS = 0.05
TOKENIZER_RETRY_SECONDS = 2
# Only this process has the tokenizer. It tokenizes for so many seconds a tick, less while in use.
IDLE_SLICE, BUSY_SLICE = 0.75, 0.02
BUSY_SECONDS = 2.0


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
        self._tokenize_at = self._erase_at = 0.0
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
        """Lend the index. Raises sqlite3.DatabaseError while it is being built or repaired."""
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
        if why_unfit(self.root):  # the folder was deleted, and its text goes with it
            with suppress(SetupError):
                delete_index(self.root)

    def _keep(self) -> None:
        is_new = False
        while not self._stop.is_set():
            try:
                prepare_index_folder()
                if is_new:
                    Index.create(self._path)
                with closing(Index(self._path)) as index:
                    self._follow(index)
                    index.erase_removed_text()
                is_new = False
            except (sqlite3.DatabaseError, OSError) as error:
                # A missing, old or damaged index is no fault, unless a new one fares no better.
                if is_new and self._reader is None:
                    logger.warning("Cannot index %s in %s: %s", self.root, self._path, error)
                    self._stop.wait(RETRY_SECONDS)
                is_new = True
            except Exception:  # without this thread, removed text would stay in the index
                logger.exception("Indexing %s failed, and will start again.", self.root)
                self._stop.wait(RETRY_SECONDS)
            with self._reader_lock:
                if self._reader:
                    self._reader.close()
                self._reader, self._is_damaged, self._tokenizing = None, False, (None, [])

    def _follow(self, index: Index) -> None:
        """Keep the index up to date until its file is replaced: another server may share it."""
        identity, seen = self._path.stat().st_ino, None
        while not self._stop.is_set():
            folders = index.folders() | {""}
            for tick, changed in enumerate(changed_folders(self.root, folders, self._stop)):
                if self._is_damaged:
                    raise Unusable("a reader has found it damaged")
                if self._path.stat().st_ino != identity:
                    return
                is_changed = False
                if not tick:
                    self._scan()
                elif is_changed := bool(
                    changed and indexer.note_changes(index, self.root, changed)
                ):
                    indexer.read_waiting(index, self.root)
                if (outside := index.num_outside_changes()) != seen or is_changed:
                    seen = outside
                    self._note_change(index)
                if time.monotonic() > self._erase_at:
                    index.erase_removed_text()
                    self._erase_at = time.monotonic() + 2 * indexer.UPKEEP_SECONDS
                self._tokenize(index)
                self._report()
                if not tick and index.folders() | {""} != folders:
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
        # Not from the server's own folder, which may be a project with modules of any name.
        with subprocess.Popen(command, cwd=CHECKOUT, stdin=subprocess.DEVNULL) as process:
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
        """Tokenize files for one slice of time, the latest changed first."""
        if self._tokenizing[0] is not self.vocabulary:
            self._note_change(index)
        vocabulary, files = self._tokenizing
        if not (vocabulary and files) or time.monotonic() < self._tokenize_at:
            return
        started_at, done = time.monotonic(), {}
        try:
            for file in [] if indexer.is_disk_full(self._path) else reversed(files):
                done[file] = vocabulary.tokenizer.encode_plain(index.text(file))
                now = time.monotonic()
                is_busy = now - self.asked_at < BUSY_SECONDS
                if now - started_at > (BUSY_SLICE if is_busy else IDLE_SLICE):
                    break
        except ProxyError:  # the tokenizer is a remote engine's, which is away
            self._tokenize_at = time.monotonic() + TOKENIZER_RETRY_SECONDS
        if done:
            with index.writing():
                for file, ids in done.items():
                    index.add_token_ids(file, vocabulary.name, ids)
            self.version += 1
            del files[-len(done) :]

    def _report(self) -> None:
        """Log the progress every few seconds until the first indexing is done."""
        if self._report_at is None or not (self.is_ready or time.monotonic() > self._report_at):
            return
        progress = self.progress()
        self._report_at = None if self.is_ready else time.monotonic() + PROGRESS_SECONDS
        if self.is_ready or self.vocabulary:
            logger.info("%s: %s", self.root, progress.describe())

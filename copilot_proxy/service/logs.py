"""The server's log, which never holds up a request, and the file that it has in the background."""

import logging
import os
import queue
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from copilot_proxy.config.files import make_private_folder
from copilot_proxy.config.folders import state_folder

MAX_WAITING_LINES = 4096
MAX_FILE_BYTES, NUM_OLD_FILES = 5_000_000, 3
LAST_WORDS_SECONDS = 2

Write = Callable[[bytes], None]


class LossyHandler(logging.Handler):
    """Writes on a thread of its own. When that falls behind, lines are dropped and counted."""

    def __init__(self, write: Write, max_waiting: int) -> None:
        super().__init__()
        self._write = write
        self._lines: queue.Queue[str | None] = queue.Queue(max_waiting)
        self._num_refused = self._num_unwritten = 0  # each is counted by one thread at a time
        self._thread = threading.Thread(target=self._run, name="log", daemon=True)
        self._thread.start()

    @property
    def num_dropped(self) -> int:
        return self._num_refused + self._num_unwritten

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self._lines.put_nowait(self.format(record))
        except queue.Full:
            self._num_refused += 1
        except Exception:  # a message that cannot be formatted, as in every handler
            self.handleError(record)

    def finish(self) -> None:
        """Gives the waiting lines a moment, but does not wait for a reader that never comes."""
        with suppress(queue.Full):
            self._lines.put(None, timeout=LAST_WORDS_SECONDS)
            self._thread.join(LAST_WORDS_SECONDS)

    def _run(self) -> None:
        num_told = 0
        for line in iter(self._lines.get, None):
            try:
                self._write(f"{line}\n".encode(errors="backslashreplace"))
                if self._lines.empty() and (num_new := self.num_dropped - num_told):
                    self._write(f"Dropped {num_new} lines that the log had no room for.\n".encode())
                    num_told += num_new
            except OSError:
                self._num_unwritten += 1


@contextmanager
def never_blocking(write: Write) -> Iterator[None]:
    """Takes the place of the handlers that write to stderr."""
    root, handler = logging.getLogger(), LossyHandler(write, MAX_WAITING_LINES)
    before = root.handlers
    root.handlers = [handler, *(h for h in before if getattr(h, "stream", None) is not sys.stderr)]
    logging.captureWarnings(True)
    try:
        yield
    finally:
        logging.captureWarnings(False)
        root.handlers = before
        handler.finish()


def num_dropped() -> int:
    return sum(h.num_dropped for h in logging.getLogger().handlers if isinstance(h, LossyHandler))


def write_to_stderr(data: bytes) -> None:
    # Not by sys.stderr: a thread that is stuck in it holds a lock that Python needs to exit.
    while data:
        data = data[os.write(2, data) :]


def log_path() -> Path:
    return state_folder() / "server.log"


def open_log() -> BinaryIO:
    make_private_folder(state_folder())
    log_path().touch(mode=0o600)
    log_path().chmod(0o600)
    return log_path().open("ab", buffering=0)


def redirect_output() -> None:
    """Sends all that this process prints to the log file, a crash in native code included."""
    _point_output_at_log()
    # Windows gives a program that has no console neither of these.
    sys.stdout = sys.stderr = os.fdopen(2, "w", 1, "utf-8", "backslashreplace", closefd=False)
    logging.basicConfig(format="%(message)s", force=True)
    rotate_if_full()


def _point_output_at_log() -> None:
    with open_log() as log:
        for descriptor in 1, 2:
            os.dup2(log.fileno(), descriptor)


def write_and_rotate(data: bytes) -> None:
    if not log_path().exists():  # the user may have deleted it, or the whole folder
        _point_output_at_log()
    write_to_stderr(data)
    rotate_if_full()


def rotate_if_full() -> None:
    """The file is copied and emptied, since Windows cannot rename one that is open."""
    path = log_path()
    if not path.exists() or path.stat().st_size < MAX_FILE_BYTES:
        return
    old = [path.with_suffix(f".log.{age}") for age in range(1, NUM_OLD_FILES + 1)]
    for older, newer in zip(old[::-1], old[-2::-1], strict=False):
        with suppress(FileNotFoundError):
            newer.replace(older)
    shutil.copy(path, old[0])
    os.truncate(path, 0)


def read_on(log: BinaryIO) -> bytes:
    """Return what has been written since the last read, across a rotation."""
    if os.fstat(log.fileno()).st_size < log.tell():
        log.seek(0)
    return log.read()


def show_log(num_lines: int, *, goes_on: Callable[[], bool]) -> None:
    with log_path().open("rb") as log:
        lines = log.readlines()
        show(b"".join(lines[max(len(lines) - num_lines, 0) :]))
        while goes_on():
            time.sleep(0.2)
            show(read_on(log))


def show(output: bytes) -> None:
    print(output.decode(errors="replace"), end="", flush=True)

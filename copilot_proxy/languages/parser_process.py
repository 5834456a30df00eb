"""Runs tree-sitter in a child process, so that a grammar that crashes or hangs loses one answer.

The grammars' scanners are C code, and several overrun their buffers on input that anyone can type.
multiprocessing does not fit: it imports the program's main module again, and cannot end one call.
"""

import atexit
import faulthandler
import logging
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, ParamSpec, TypeVar, cast

logger = logging.getLogger(__name__)

_P = ParamSpec("_P")
_T = TypeVar("_T")

_STALLED_SECONDS = 5  # by the clock, for a child that hangs without using the processor
# The child gets our import path. With -m, it would import from whichever folder we were started in.
_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as child; child.serve()"


class ParserDied(Exception):
    """The parser crashed, or ran out of time and was ended."""


class ParserProcess:
    """A child process that runs one call at a time, and is replaced when it dies."""

    def __init__(self, max_cpu_seconds: float) -> None:
        self._max_cpu_seconds = max_cpu_seconds
        self._lock = threading.RLock()
        self._child: subprocess.Popen[bytes] | None = None
        atexit.register(self.stop)

    def call(self, function: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        """Return what a module's function returns in the child, or raise ParserDied."""
        question = pickle.dumps((self._max_cpu_seconds, function, args, kwargs))
        with self._lock:
            try:
                child = self.start()
                _send(cast(IO[bytes], child.stdin), question)
                return cast(_T, pickle.load(cast(IO[bytes], child.stdout)))
            except (OSError, EOFError, pickle.UnpicklingError):
                logger.warning("The parser failed (exit status %s), and is replaced.", self.stop())
                with suppress(OSError):
                    self.start()  # now, so that the next call need not wait for it
                raise ParserDied from None
            except BaseException:
                self.stop()  # or the next call would read this one's answer
                raise

    def start(self) -> "subprocess.Popen[bytes]":
        """Start the child unless it is running. This does not wait until it is ready."""
        with self._lock:
            if self._child is None or self._child.poll() is not None:
                self.stop()
                self._child = subprocess.Popen(
                    [sys.executable, "-c", _PROGRAM, *sys.path],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
                    start_new_session=True,  # out of reach of Ctrl+C; it ends when its input does
                )
            return self._child

    def stop(self) -> int | None:
        """End the child, and return its exit status."""
        with self._lock:
            child, self._child = self._child, None
            if child is None:
                return None
            with suppress(OSError), child:
                child.kill()
            return child.wait()


def serve() -> None:
    """Answer the parent's calls until it closes the pipe."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would hold users' code
    with suppress(EOFError, BrokenPipeError):
        while True:
            cpu_seconds, function, args, kwargs = pickle.load(sys.stdin.buffer)
            _die_after(cpu_seconds)
            answer = pickle.dumps(function(*args, **kwargs))
            _die_after(0)
            _send(sys.stdout.buffer, answer)


def _die_after(cpu_seconds: float) -> None:
    """Set a timer that ends the process even inside C code. Zero cancels it."""
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
        signal.setitimer(signal.ITIMER_REAL, cpu_seconds and cpu_seconds + _STALLED_SECONDS)
    elif cpu_seconds:  # Windows has no timer of processor time
        faulthandler.dump_traceback_later(4 * cpu_seconds, exit=True)
    else:
        faulthandler.cancel_dump_traceback_later()


def _send(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(message)
    pipe.flush()

import ctypes
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from copilot_proxy.languages import parser_process
from copilot_proxy.languages.parser_process import ParserDied, ParserProcess


@pytest.fixture
def parser():
    process = ParserProcess(max_cpu_seconds=0.25)
    yield process
    process.stop()


@pytest.mark.parametrize(
    "fatal",
    [(ctypes.string_at, 0), (os.abort,), (re.match, "(a+)+$", "a" * 64 + "b"), (time.sleep, 600)],
    ids=["segfault", "abort", "endless loop", "deadlock"],
)
def test_a_crash_or_a_hang_loses_only_that_answer(parser, fatal, caplog):
    with pytest.raises(ParserDied):
        parser.call(*fatal)
    assert parser.call(len, "abc") == 3
    assert len(caplog.messages) == 1


def test_a_child_that_was_killed_between_calls_loses_none(parser):
    child = parser.start()
    child.send_signal(signal.SIGTERM)
    child.wait()
    assert parser.call(len, "abc") == 3


def test_each_thread_gets_its_own_answer(parser):
    texts = [str(number) * 50_000 for number in range(40)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda text: parser.call(str, text), texts)) == texts


def test_the_child_imports_nothing_from_the_current_folder(parser, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pickle.py").write_text("raise SystemExit")
    assert parser.call(len, "abc") == 3


def test_the_child_ends_with_a_parent_that_is_killed():
    program = (
        f"import os, {parser_process.__name__} as p\n"
        "p.ParserProcess(1).call(os.getpid); os._exit(0)"
    )
    # The child shares its parent's stderr, so this returns only once it has closed that too.
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (ended.returncode, ended.stderr) == (0, b"")

import logging
import re
import subprocess
import threading

import httpx
import pytest

from copilot_proxy.service import logs
from tests.servers import COMMAND, Server, clean_environment, eventually


def say(handler, *lines):
    for line in lines:
        handler.handle(logging.makeLogRecord({"msg": line}))


def test_lines_that_find_no_room_are_counted_and_the_log_says_so():
    written, is_stuck, may_write = [], threading.Event(), threading.Event()

    def write(data):
        is_stuck.set()
        may_write.wait()
        written.append(data.decode())

    handler = logs.LossyHandler(write, max_waiting=2)
    say(handler, "a")
    is_stuck.wait()
    say(handler, *"bcdef")
    assert handler.num_dropped == 3
    may_write.set()
    eventually(lambda: len(written) == 4)
    handler.finish()
    assert written == ["a\n", "b\n", "c\n", "Dropped 3 lines that the log had no room for.\n"]


def test_a_full_disk_loses_only_its_own_lines():
    written = []

    def write(data):
        if data == b"lost\n":
            raise OSError("No space left on device")
        written.append(data)

    handler = logs.LossyHandler(write, max_waiting=8)
    say(handler, "lost", "kept \udce9")
    handler.finish()
    assert (handler.num_dropped, written[0]) == (1, b"kept \\udce9\n")


def test_a_server_whose_stderr_nobody_reads_serves_and_stops(tiny_gguf, tmp_path):
    code = "from copilot_proxy import cli; from copilot_proxy.service import logs; "
    code += "logs.MAX_WAITING_LINES = 8; cli.main()"
    command = [COMMAND[0], "-c", code, "serve", "--model", tiny_gguf, "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, env=clean_environment(), **pipes) as process:
        try:
            url = next(found[1] for x in process.stdout if (found := re.match(r"Ready at (.+)", x)))
            with httpx.Client(base_url=url, timeout=30, trust_env=False) as http:
                for _ in range(400):  # lines of 250 bytes, for a pipe of 64 KiB
                    http.get("/v1/models", headers={"X-Request-Id": "x" * 128}).raise_for_status()
                server = Server(url, process, None, http)
                assert server.complete(prompt="def", max_tokens=1)["choices"]
                assert server.metric("log_lines_dropped") > 0
            process.terminate()
            assert process.wait(30) == 0
        finally:
            process.kill()


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "state_folder", lambda: tmp_path)
    monkeypatch.setattr(logs, "MAX_FILE_BYTES", 10)
    with logs.open_log() as log:
        yield log


def test_a_full_log_is_rotated_and_a_reader_goes_on(log, tmp_path):
    with logs.log_path().open("rb") as reader:
        for number in range(5):
            log.write(b"%10d" % number)
            assert int(logs.read_on(reader)) == number
            logs.rotate_if_full()
            assert logs.read_on(reader) == b""
    kept = {file.name: file.read_text().strip() for file in tmp_path.iterdir()}
    assert kept == {"server.log": "", "server.log.1": "4", "server.log.2": "3", "server.log.3": "2"}


@pytest.mark.parametrize(("num_lines", "shown"), [(0, ""), (2, "b\nc\n"), (9, "a\nb\nc\n")])
def test_the_last_lines_are_shown(log, capsys, num_lines, shown):
    log.write(b"a\nb\nc\n")
    logs.show_log(num_lines, goes_on=lambda: False)
    assert capsys.readouterr().out == shown

"""Runs `copilot-proxy serve` as a user does, on a free loopback port."""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.workers import IS_SHARING_CORES

COMMAND = [sys.executable, "-m", "copilot_proxy"]
START_SECONDS = 600  # the first start may download and convert a model


@dataclass
class Server:
    url: str
    process: subprocess.Popen
    log_path: Path
    http: httpx.Client

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def post(self, **body):
        """Greedy and short unless told otherwise."""
        body = {"temperature": 0, "max_tokens": 24} | body
        return self.http.post("/v1/completions", content=json.dumps(body))

    def complete(self, **body):
        response = self.post(**body)
        assert response.status_code == 200, response.text
        return response.json()

    def text(self, **body):
        return self.complete(**body)["choices"][0]["text"]

    def events(self, **body):
        return parse_events(self.post(stream=True, **body))

    def streamed_text(self, **body):
        return "".join(event["choices"][0]["text"] for event in self.events(**body))

    def connect(self):
        return socket.create_connection(("127.0.0.1", httpx.URL(self.url).port), timeout=60)

    def send_raw(self, **body):
        """A socket that has sent a request, for a client that will misbehave."""
        content = json.dumps(body)
        head = f"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(content)}"
        client = self.connect()
        client.sendall(f"{head}\r\n\r\n{content}".encode())
        return client

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        page = self.http.get("/metrics").raise_for_status().text
        return sum(
            sample.value
            for family in text_string_to_metric_families(page)
            for sample in family.samples
            if sample.name == f"copilot_proxy_{name}" and sample.labels.items() >= labels.items()
        )


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def eventually(condition):
    """For what a server does just after it has answered."""
    deadline = time.monotonic() + 30
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never came true."
        time.sleep(0.01)
    return value


def parse_events(response):
    """The events of a stream, which must be framed as the strictest editor needs."""
    assert response.status_code == 200, response.text
    assert response.headers["content-type"] == "text/event-stream"
    *frames, done, rest = response.text.split("\n\n")
    assert (done, rest) == ("data: [DONE]", "")
    for frame in frames:
        assert re.fullmatch(r"data: \{[ -~]*\}", frame)
        assert frame.count("data:") == 1
    return [json.loads(frame.removeprefix("data: ")) for frame in frames]


def clean_environment(**changes):
    """The developer's own settings must not reach a test."""
    ours = ("COPILOT_PROXY_", "TRITON_", "API_EXTERNAL_PORT")
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(ours)}
    return inherited | {key: str(value) for key, value in changes.items()}


@contextmanager
def running_server(*flags, env=None, cwd=None, command=COMMAND):
    threads = {"COPILOT_PROXY_THREADS": 1} if IS_SHARING_CORES else {}
    with tempfile.TemporaryDirectory() as scratch:
        log_path = Path(scratch, "log")
        with log_path.open("wb") as log:
            process = subprocess.Popen(
                [*command, "serve", "--port", "0", *map(str, flags)],
                stdout=log,
                stderr=log,
                cwd=cwd or scratch,
                env=clean_environment(**threads | (env or {})),
            )
        try:
            url = _wait_for_url(process, log_path)
            with httpx.Client(base_url=url, timeout=300, trust_env=False) as http:
                yield Server(url, process, log_path, http)
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()


def _wait_for_url(process, log_path):
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        if ready := re.search(r"Ready at (\S+)\n", log_path.read_text(errors="replace")):
            return ready[1]
        time.sleep(0.02)
    raise AssertionError(f"The server did not start:\n{log_path.read_text(errors='replace')}")

"""From a fresh clone and empty caches to the first completion, beside the release."""

import argparse
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import httpx

from copilot_proxy.config.sources import CHECKOUT

# What a user's shell would not have, or what would lead to a cache that is not empty.
_LEFT_OUT = ("COPILOT_PROXY_", "XDG_", "PYTHON", "HF_HOME", "HF_HUB_CACHE", "PIP_CACHE_DIR")
Timeline = list[tuple[float, str]]


def first_start(checkout: Path, home: Path, model: str) -> Timeline:
    """When each step began, as launch.sh announces them. The last entry is the reply.

    The server does not announce itself, so its start is counted with the last step.
    """
    clone = home / "copilot-proxy"
    subprocess.run(["git", "clone", "--quiet", checkout, clone], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = {key: value for key, value in os.environ.items() if not key.startswith(_LEFT_OUT)}
    environment |= {"HOME": str(home), "PYTHON": str(Path(sys.executable).resolve())}
    command = ["./launch.sh", "-d", "--device", "cpu", "--model", model, "--port", str(port)]

    started_at = time.perf_counter()
    timeline = [(0.0, "Checking the machine")]
    try:
        for step in _steps_of(command, clone, environment):
            if step != timeline[-1][1]:
                timeline.append((time.perf_counter() - started_at, step))
        body = {"prompt": "import numpy as", "max_tokens": 1, "temperature": 0}
        url = f"http://127.0.0.1:{port}/v1/completions"
        reply = httpx.post(url, json=body, trust_env=False, timeout=60).raise_for_status()
        timeline.append((time.perf_counter() - started_at, reply.json()["choices"][0]["text"]))
    finally:
        subprocess.run(["./shutdown.sh"], cwd=clone, env=environment, capture_output=True)
    return timeline


def _steps_of(command: list[str], folder: Path, environment: dict[str, str]) -> Iterator[str]:
    with subprocess.Popen(
        command,
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as launch:
        lines = []
        for line in launch.stdout or ():
            lines.append(line)
            if line.startswith("  compiled"):
                yield "Waiting for the compiler"
            elif line.endswith(" ...\n"):
                yield line.removesuffix(" ...\n")
    if launch.returncode:
        sys.exit("".join(lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, help="a checkout of the release")
    parser.add_argument("--model", default="smollm2-135m")
    parser.add_argument("--keep", type=Path, help="a new folder to leave both installs in")
    options = parser.parse_args()

    seconds = {}
    for name, checkout in ("ours", CHECKOUT), ("release", options.release):
        with tempfile.TemporaryDirectory() as scratch:
            home = (options.keep or Path(scratch)).resolve() / name
            home.mkdir(parents=True)
            timeline = first_start(checkout, home, options.model)
        seconds[name], text = timeline[-1]
        print(f"{name}: {text!r} after {seconds[name]:.0f} s")
        for (began_at, step), (ended_at, _) in pairwise(timeline):
            print(f"  {ended_at - began_at:6.1f} s  {step}", flush=True)
    print(f"ours / release: {seconds['ours'] / seconds['release']:.2f}")


if __name__ == "__main__":
    main()

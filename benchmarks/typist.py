"""Keystrokes saved for a typist who never waits, on several servers in one run.

A side is `ours`, `release` or `peer`, followed by flags for its server, as in
"ours --model smollm2-360m". With the word `busy`, another program takes a core meanwhile.
With the word `workspace`, the server has indexed the projects, less the lines to be typed.
"""

import argparse
import asyncio
import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks import projects
from benchmarks.servers import llama_server, our_server
from benchmarks.workspaces import wait_until_indexed, workspace_flags
from copilot_proxy.clients.bench.figures import figures, summarise, with_intervals
from copilot_proxy.clients.bench.passages import TYPISTS_FILES, TypingPassage, typists_passages
from copilot_proxy.clients.bench.typist import Tally, Typist
from copilot_proxy.clients.evaluation.client import CompletionClient
from copilot_proxy.clients.evaluation.report import print_intervals, with_progress
from copilot_proxy.model_store import ModelStore
from copilot_proxy.settings import load_settings

PEER_FLAGS = ["-fa", "on", "--cache-reuse", "256", "-np", "1", "-c", "4096"]
QUIET_PERCENT = 10  # of a core


class Side(NamedTuple):
    typist: Typist
    server: psutil.Process
    is_busy: bool

    def type(self, passage: TypingPassage) -> Tally:
        with _rival_program() if self.is_busy else ExitStack():
            tally = asyncio.run(self.typist.type(passage))
        # What this server still does in the background must not slow the next one.
        while self.server.cpu_percent(interval=0.1) > QUIET_PERCENT:
            pass
        return tally


@contextmanager
def start_side(
    description: str, options: argparse.Namespace, workspaces: list[object]
) -> Iterator[Side]:
    parser = argparse.ArgumentParser(prog="a side", allow_abbrev=False)
    parser.add_argument("kind", choices=["ours", "release", "peer"])
    parser.add_argument("--model", default=options.model)
    words = description.split()
    side, flags = parser.parse_known_args(
        [word for word in words if word not in ("busy", "workspace")]
    )
    flags += map(str, workspaces if "workspace" in words else ())
    gguf = ModelStore(load_settings({}).cache_dir).get(side.model).path
    if is_peer := side.kind == "peer":
        threads = ["--threads", psutil.cpu_count(logical=False)]
        running = llama_server(options.llama_server, gguf, *threads, *PEER_FLAGS, *flags)
    elif side.kind == "release" and not options.release:
        sys.exit("The side `release` needs --release, a checkout of it.")
    else:
        checkout = options.release if side.kind == "release" else None
        running = our_server(gguf, *flags, checkout=checkout)
    with running as server:
        if "workspace" in words:
            wait_until_indexed(server)
        # The peer does best when it is left to finish each request, as llama.vim leaves it.
        typist = Typist(
            CompletionClient(server.url, sends_suffix=not is_peer), hangs_up=not is_peer
        )
        yield Side(typist, psutil.Process(server.pid), "busy" in words)


@contextmanager
def _rival_program() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
        try:
            yield
        finally:
            rival.kill()


def choose_passages(set_name: str, num_files: int, seed: int) -> list[TypingPassage]:
    """From each project in turn."""
    folders = projects.fetch(set_name)
    each = (
        typists_passages(folder, -(-num_files // len(folders)), seed=seed) for folder in folders
    )
    return [passage for turn in zip(*each, strict=True) for passage in turn][:num_files]


def _gains(pairs: Sequence[tuple[Tally, Tally]]) -> dict[str, float]:
    first, other = (figures(tallies) for tallies in zip(*pairs, strict=True))
    return {name: first[name] - other[name] for name in first if name in other}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sides", nargs="*", default=["ours", "peer"])
    parser.add_argument("--model", default="smollm2-135m")
    parser.add_argument("--release", type=Path, help="a checkout of the release")
    parser.add_argument("--llama-server", default="llama-server", help="the peer's program")
    parser.add_argument("--projects", choices=projects.SETS, default="reported")
    parser.add_argument("--files", type=int, default=TYPISTS_FILES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--save", type=Path, help="each passage's tally, as JSON")
    options = parser.parse_args()

    passages = choose_passages(options.projects, options.files, options.seed)
    tallies: dict[str, list[Tally]] = {name: [] for name in options.sides}
    with ExitStack() as servers:
        flags = servers.enter_context(workspace_flags(projects.fetch(options.projects), passages))
        sides = {name: servers.enter_context(start_side(name, options, flags)) for name in tallies}
        # The sides take turns at each passage, so that a noisy minute falls on all of them.
        for passage in with_progress(passages, "files"):
            for name, side in sides.items():
                tallies[name].append(side.type(passage))
            if options.save:
                options.save.write_text(json.dumps(tallies, default=asdict))
        for name, side in sides.items():
            megabytes = side.server.memory_info().rss / 1e6
            seconds = sum(side.server.cpu_times()[:2])
            print_intervals(
                f"{name} ({megabytes:.0f} MB, {seconds:.0f} s of CPU)", summarise(tallies[name])
            )
    first, *others = tallies
    for other in others:
        pairs = list(zip(tallies[first], tallies[other], strict=True))
        print_intervals(f"{first} less {other}", with_intervals(_gains, pairs))


if __name__ == "__main__":
    main()

"""Keystrokes saved on real commits, on several servers in one run.

A side is `ours`, `release` or the folder of another checkout, followed by flags for its server,
as in "ours --model smollm2-360m". Each side runs its own server and its own language server.
"""

import argparse
import asyncio
import json
import sys
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

from copilot_proxy.clients.bench.commits.figures import CAVEAT, figures, print_summary, summarise
from copilot_proxy.clients.bench.commits.person import CommitTally, Habits
from copilot_proxy.clients.bench.commits.repository import choose_commits
from copilot_proxy.clients.bench.commits.run import MAX_KEYS, SideSetup, make_commits
from copilot_proxy.clients.bench.figures import with_intervals

Tallies = dict[str, list[CommitTally]]  # by side


def side_setup(description: str, options: argparse.Namespace) -> SideSetup:
    kind, *flags = description.split()
    flags = ["--model", options.model, *flags]  # of two, the later one counts
    if kind == "release" and not options.release:
        sys.exit("The side `release` needs --release, a checkout of it.")
    if kind == "ours":
        return SideSetup(flags)
    return SideSetup(flags, Path(options.release if kind == "release" else kind).resolve())


async def run(options: argparse.Namespace) -> Tallies:
    setups = {name: side_setup(name, options) for name in options.side or ["ours"]}
    habits = Habits(uses_ghost_text=not options.edits_only, works_upwards=options.upwards)
    max_keys = None if options.edits_only else options.max_keys
    tallies: Tallies = {name: [] for name in setups}
    for repository in options.repositories:
        commits = choose_commits(
            repository, options.commits, seed=options.seed, since=options.since, max_keys=max_keys
        )
        async for made in make_commits(repository, commits, setups, habits):
            for name, tally in made.items():
                tallies[name].append(tally)
            save(tallies, options)
    return tallies


def save(tallies: Tallies, options: argparse.Namespace) -> None:
    """Called after each commit, so that a run that is cut short leaves its results."""
    if options.save:
        names = [field.name for field in fields(CommitTally) if field.name != "misses"]
        text = json.dumps(tallies, default=lambda tally: {n: getattr(tally, n) for n in names})
        options.save.write_text(text)
    if options.misses:
        misses = (
            {"side": side, "commit": tally.sha, **miss._asdict()}
            for side, made in tallies.items()
            for tally in made
            for miss in tally.misses
        )
        options.misses.write_text("".join(json.dumps(miss) + "\n" for miss in misses))


def gains(pairs: Sequence[tuple[CommitTally, CommitTally]]) -> dict[str, float]:
    first, other = (figures(tallies) for tallies in zip(*pairs, strict=True))
    return {name: first[name] - other[name] for name in first if name in other}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", nargs="+", type=Path, help="folders of git repositories")
    parser.add_argument("--side", action="append", help="repeat it; the first meets each other")
    parser.add_argument("--model", default="smollm2-135m")
    parser.add_argument("--release", type=Path, help="a checkout of the release")
    parser.add_argument("--commits", type=int, default=8, help="from each repository")
    parser.add_argument("--since", default="2025-01-01T00:00Z", help="newer than the models")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--max-keys", type=int, default=MAX_KEYS, help="by hand, in a commit")
    parser.add_argument("--edits-only", action="store_true", help="no ghost text, no --max-keys")
    parser.add_argument("--upwards", action="store_true", help="edit each file from the bottom")
    parser.add_argument("--save", type=Path, help="each commit's tally, as JSON")
    parser.add_argument("--misses", type=Path, help="each key typed by hand, as JSON lines")
    tallies = asyncio.run(run(parser.parse_args()))

    for name, made in tallies.items():
        print_summary(name, summarise(made))
    first, *others = tallies
    for other in others:
        pairs = list(zip(tallies[first], tallies[other], strict=True))
        print_summary(f"{first} less {other}", with_intervals(gains, pairs))
    print(CAVEAT)


if __name__ == "__main__":
    main()

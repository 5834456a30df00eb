"""If the model writes the right text, does the user get all of it and nothing more?

Holes are cut in real files, and the file's own continuation is fed to the trimmer. No model runs.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, quantiles

from benchmarks.oracle import replay
from benchmarks.oracle.corpus import CORPUS, read_files
from benchmarks.oracle.holes import KINDS, Hole, cut_holes
from benchmarks.oracle.replay import Outcome

Trial = tuple[Hole, Outcome]


def replay_at(commit: str, holes: Sequence[Hole]) -> list[Outcome]:
    archive = subprocess.check_output(["git", "archive", commit, "copilot_proxy"])
    asked = "".join(json.dumps(hole.request()) + "\n" for hole in holes)
    with tempfile.TemporaryDirectory() as checkout:
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            tar.extractall(checkout, filter="data")
        command, env = [sys.executable, replay.__file__], os.environ | {"PYTHONPATH": checkout}
        answers = subprocess.check_output(command, input=asked, text=True, env=env)
    return [Outcome(*json.loads(line)) for line in answers.splitlines()]


def groups_of(hole: Hole) -> list[str]:
    return ["all", hole.kind, hole.language, *["hard places"] * hole.is_hard]


def shares(trials: Sequence[Trial]) -> str:
    begins = fmean(hole.is_begun_by(outcome.text) for hole, outcome in trials)
    whole = fmean(hole.is_filled_by(outcome.text) for hole, outcome in trials)
    empty = fmean(not outcome.text.strip() for _, outcome in trials)
    return f"{begins:.2%} | {whole:.2%} | {empty:.2%}"


def times(outcomes: Sequence[Outcome]) -> str:
    def describe(seconds: list[float]) -> str:
        cuts = [1000 * cut for cut in quantiles(seconds, n=100)]
        return f"median {cuts[49]:.2f}, p90 {cuts[89]:.2f}, p99 {cuts[98]:.2f} ms"

    each_token = [seconds for outcome in outcomes for seconds in outcome.seconds]
    slowest = [max(outcome.seconds) for outcome in outcomes]
    return f"each token {describe(each_token)}; a suggestion's slowest {describe(slowest)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("languages", nargs="*", help="all by default")
    parser.add_argument("--set", choices=("reported", "tuning"), default="reported")
    parser.add_argument("--holes", type=int, default=504, help="for each language")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--against", metavar="COMMIT", help="also run that commit's trimmer")
    parser.add_argument("--misses", type=Path, help="write them to this file, as JSON lines")
    options = parser.parse_args()

    languages = options.languages or list(CORPUS[options.set])
    holes = [
        hole
        for name in languages
        for hole in cut_holes(read_files(options.set, name), name, options.holes, options.seed)
    ]
    runs = {"now": [replay.replay(*hole.request()) for hole in holes]}
    if options.against:
        runs[options.against] = replay_at(options.against, holes)

    print("| | Holes |", *(f"{run}: true beginning | whole | empty |" for run in runs))
    groups = list(map(groups_of, holes))
    for label in "all", "hard places", *KINDS, *languages:
        members = [number for number, labels in enumerate(groups) if label in labels]
        rows = [[(holes[n], outcomes[n]) for n in members] for outcomes in runs.values()]
        print(f"| {label} | {len(rows[0])} |", *(f"{shares(trials)} |" for trials in rows))
    for run, outcomes in runs.items():
        print(f"{run}: {times(outcomes)}")

    closed = [hole for hole in holes if hole.lost]
    replaced = [(hole, replay.replay(*hole.request(may_replace=True))) for hole in closed]
    share = fmean(hole.is_restored_by(o.text, o.num_replaced) for hole, o in replaced)
    print(f"With a replace range, {share:.2%} of {len(closed)} auto-closed lines come out true.")

    if options.misses:
        trials = zip(holes, runs["now"], strict=True)
        misses = (h._asdict() | {"got": o.text} for h, o in trials if not h.is_filled_by(o.text))
        options.misses.write_text("".join(json.dumps(miss) + "\n" for miss in misses), "utf-8")


if __name__ == "__main__":
    main()

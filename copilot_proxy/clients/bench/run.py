"""Runs the traces that `bench` was asked for."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from copilot_proxy.clients.bench import figures
from copilot_proxy.clients.bench.passages import typists_passages
from copilot_proxy.clients.bench.traces import TRACES, choose_traces, replay, summarise
from copilot_proxy.clients.bench.typist import Typist
from copilot_proxy.clients.evaluation.report import with_progress
from copilot_proxy.clients.evaluation.scoring import Summary
from copilot_proxy.errors import SetupError

TYPIST = "typist"
NAMES = (TYPIST, *TRACES)


def run_traces(
    typist: Typist, names: Sequence[str], path: Path | None, *, seed: int, num_files: int | None
) -> dict[str, Summary]:
    if unknown := [name for name in names if name not in (*NAMES, "all")]:
        raise SetupError(f"--trace must be one of {', '.join(NAMES)} and all, not {unknown[0]!r}.")
    names = NAMES if "all" in names else names
    # All are chosen first, so that too little code is reported at once.
    passages = typists_passages(path, num_files, seed=seed) if TYPIST in names else []
    fixed = choose_traces([n for n in names if n != TYPIST], path, seed=seed, num_files=num_files)
    rows = {
        name: summarise(asyncio.run(replay(typist.editor, with_progress(keys, name))))
        for name, keys in fixed.items()
    }
    if passages:
        tallies = [asyncio.run(typist.type(each)) for each in with_progress(passages, TYPIST)]
        rows = {TYPIST: figures.summarise(tallies), **rows}
    return rows

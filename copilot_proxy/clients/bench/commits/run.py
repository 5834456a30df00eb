"""Has each side make the same commits."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import NamedTuple

from copilot_proxy.clients.bench.commits.person import CommitTally, Habits
from copilot_proxy.clients.bench.commits.repository import Commit, WorkTree, choose_commits
from copilot_proxy.clients.bench.commits.side import running_side
from copilot_proxy.clients.evaluation.report import with_progress
from copilot_proxy.config.sources import CHECKOUT

MAX_KEYS = 600  # by hand; one longer commit would outweigh many others, and take minutes


class SideSetup(NamedTuple):
    flags: Sequence[str]  # for `serve`
    checkout: Path = CHECKOUT


def bench_repository(
    repository: Path, count: int, model: str | None, *, seed: int, uses_ghost_text: bool
) -> list[CommitTally]:
    """Replay a repository's commits on a new server, with its default model if none is named."""
    max_keys = MAX_KEYS if uses_ghost_text else None
    commits = choose_commits(repository, count, seed=seed, since=None, max_keys=max_keys)
    # The server runs in a scratch folder, from where a relative path would lead nowhere.
    named = str(Path(model).resolve()) if model and Path(model).exists() else model
    setups = {"ours": SideSetup(["--model", named] if named else [])}

    async def collect() -> list[CommitTally]:
        made = make_commits(repository, commits, setups, Habits(uses_ghost_text=uses_ghost_text))
        return [tallies["ours"] async for tallies in made]

    return asyncio.run(collect())


async def make_commits(
    repository: Path, commits: Sequence[Commit], setups: Mapping[str, SideSetup], habits: Habits
) -> AsyncIterator[dict[str, CommitTally]]:
    """Yield each commit's tallies. The sides take turns, so a noisy minute falls on them all."""
    async with AsyncExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        tree = WorkTree(repository, await asyncio.to_thread((scratch / "project").resolve))
        tree.check_out_parent(commits[0])
        sides = {
            name: await stack.enter_async_context(running_side(tree.folder, *setup))
            for name, setup in setups.items()
        }
        for commit in with_progress(commits, "commits"):
            tree.check_out_parent(commit)
            await asyncio.gather(*(side.wait_until_indexed() for side in sides.values()))
            yield {name: await side.make(commit, habits) for name, side in sides.items()}

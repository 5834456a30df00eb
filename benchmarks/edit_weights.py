"""Fits the weights by which candidates for the next edit are ranked. It needs no server.

It makes each repository's small commits with the present weights, and notes of every candidate
whether it was right. Give it only the repositories to fit on, never those to report on.
With --score it fits nothing, and prints what the weights alone offer, with no model as judge.
"""

import argparse
import asyncio
import json
import random
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from lsprotocol import types

from copilot_proxy.clients.bench.commits.figures import print_summary, summarise
from copilot_proxy.clients.bench.commits.person import CommitTally, Habits, Person, Suggestion
from copilot_proxy.clients.bench.commits.repository import Commit, WorkTree, choose_commits
from copilot_proxy.clients.evaluation.report import with_progress
from copilot_proxy.clients.evaluation.sources import read_source, source_files
from copilot_proxy.clients.lsp.edit_history import EditHistory, ShownOffer
from copilot_proxy.clients.lsp.positions import position_of
from copilot_proxy.completion.request import Caller
from copilot_proxy.edits import ranking
from copilot_proxy.edits.candidate import Candidate
from copilot_proxy.edits.judge import Versions, is_close, preference, versions_of
from copilot_proxy.edits.model import BackgroundModel
from copilot_proxy.edits.request import MIN_CONFIDENCE, EditRequest, Snapshot
from copilot_proxy.edits.scene import Scene
from copilot_proxy.edits.tokens import whole_word
from copilot_proxy.edits.workspace import MAX_FILES
from copilot_proxy.engines.embedded.engine import EmbeddedEngine
from copilot_proxy.model_store import ModelStore
from copilot_proxy.settings import load_settings

WEIGHTS_FILE = Path(ranking.__file__).with_name("weights.json")
UPWARDS_EVERY = 3  # commits, so that imports are sometimes the last edit
RIDGE = 1.0
NUM_JUDGED = 300
FULL_WEIGHT_UP_TO = 20  # candidates of one source in one commit


class Example(NamedTuple):
    commit: str
    step: int
    candidate: Candidate
    is_right: bool
    versions: Versions


class CloseCase(NamedTuple):
    log_odds: float
    versions: Versions
    is_right: bool


class RecordingEditor:
    """Stands for the language server and the server, and notes every candidate."""

    def __init__(
        self, commit: Commit, project: Mapping[str, str], habits: Habits, takes_notes: bool
    ) -> None:
        self._takes_notes = takes_notes
        self.person = Person(commit, self, habits)
        self.examples: list[Example] = []
        self._sha, self._project, self._num_asked = commit.sha, project, 0
        self._texts: dict[str, str] = {}
        self._history = EditHistory(is_told_of_refusals=True)
        self._search = cache(self._files_with)

    def open(self, path: str, text: str) -> None:
        self._texts[path] = text
        self._history.opened(path, text)

    def replace(self, path: str, start: int, end: int, text: str) -> None:
        old = self._texts[path]
        self._texts[path] = old[:start] + text + old[end:]
        span = types.Range(*(position_of(old, at, "utf-32") for at in (start, end)))
        change = types.TextDocumentContentChangePartial(span, text)
        self._history.changed(path, self._texts[path], [change])

    async def next_edit(self, path: str, cursor: int) -> Suggestion | None:
        request = EditRequest(
            path=path,
            line=self._texts[path].count("\n", 0, cursor),
            texts=dict(self._texts),
            history=[Snapshot(each.uri, each.text) for each in self._history.snapshots],
            reaches_other_files=True,
        )
        scene = Scene(request, self._search)
        offers = {each: _as_suggestion(scene, each) for each in ranking.propose(scene)}
        self._num_asked += 1
        self.examples += (
            Example(
                self._sha,
                self._num_asked,
                candidate,
                self.person.would_take(offer),
                versions_of(candidate, scene),
            )
            for candidate, offer in offers.items()
            if self._takes_notes
        )
        # Evidence that is new since the last fit counts for nothing in this run.
        weights = {c.source: defaultdict(float, ranking.WEIGHTS.get(c.source, {})) for c in offers}
        for ranked in ranking.rank(offers, frozenset(self._history.refused), weights)[:1]:
            if ranked.chance >= MIN_CONFIDENCE:
                best = ranked.candidate
                result = offers[best].apply(scene.file(best.edit.path).text)
                self._history.shown = ShownOffer(best.edit.id, best.edit.path, result)
                return offers[best]
        return None

    async def answer(self, *, accepts: bool) -> None:
        if not accepts and self._history.shown:
            self._history.refused.append(self._history.shown.id)

    async def ghost_text(self, path: str, cursor: int) -> None:
        return None

    async def pause(self) -> None:
        return None

    def _files_with(self, word: str) -> dict[str, str]:
        pattern = whole_word(word)
        found = (
            (p, text) for p, text in self._project.items() if word in text and pattern.search(text)
        )
        return dict(islice(found, MAX_FILES))


def _as_suggestion(scene: Scene, candidate: Candidate) -> Suggestion:
    edit = candidate.edit
    start = sum(map(len, scene.file(edit.path).lines[: edit.line])) + edit.line
    old, new = ("".join(f"{line}\n" for line in lines) for lines in (edit.old, edit.new))
    return Suggestion(edit.path, start, start + len(old), new, candidate.source)


def record(
    repository: Path, commits: Sequence[Commit], *, is_for_fitting: bool
) -> Iterator[tuple[CommitTally, list[Example]]]:
    with tempfile.TemporaryDirectory() as scratch:
        tree = WorkTree(repository, Path(scratch, "project"))
        for number, commit in enumerate(with_progress(commits, str(repository)), 1):
            tree.check_out_parent(commit)
            files = sorted(source_files(tree.folder))
            project = {f.relative_to(tree.folder).as_posix(): read_source(f) for f in files}
            is_upwards = is_for_fitting and not number % UPWARDS_EVERY
            habits = Habits(uses_ghost_text=False, works_upwards=is_upwards)
            editor = RecordingEditor(commit, project | dict(commit.before), habits, is_for_fitting)
            yield asyncio.run(editor.person.make_commit()), editor.examples


def fit(examples: Sequence[Example]) -> dict[str, float]:
    """Fit the weights of one source."""
    # A candidate comes again at each step, and one commit may have hundreds that are alike.
    keys = [(each.commit, each.candidate.edit.id) for each in examples]
    repeats, sizes = Counter(keys), Counter(each.commit for each in examples)
    shares = [(repeats[key] * max(1, sizes[key[0]] / FULL_WEIGHT_UP_TO)) ** -0.5 for key in keys]
    rows = [each.candidate.evidence for each in examples]
    return regression(rows, [each.is_right for each in examples], shares, [0] * len(rows))


async def opinions_of(cases: Sequence[CloseCase], model_name: str) -> list[float]:
    stored = ModelStore(load_settings({}).cache_dir).get(model_name)
    engine = EmbeddedEngine(stored.path, name=stored.name)
    try:
        model = BackgroundModel(engine, await engine.describe(), Caller())
        return [await preference(model, each.versions) for each in with_progress(cases, "judged")]
    finally:
        await engine.close()


def fit_judge(cases: Sequence[CloseCase], model_name: str) -> dict[str, float]:
    """Fit what the model's opinion adds to the other evidence."""
    rows = [{"bias": 1, "opinion": each} for each in asyncio.run(opinions_of(cases, model_name))]
    truth, priors = [each.is_right for each in cases], [each.log_odds for each in cases]
    return regression(rows, truth, [1] * len(rows), priors)


def close_cases(examples: Sequence[Example], weights: ranking.Weights) -> list[CloseCase]:
    distinct = {(each.commit, each.candidate.edit.id): each for each in examples}
    cases = [
        CloseCase(odds, each.versions, each.is_right)
        for each in distinct.values()
        if is_close(odds := ranking.log_odds(each.candidate, weights), MIN_CONFIDENCE)
    ]
    return random.Random(0).sample(cases, min(len(cases), NUM_JUDGED))


def regression(
    rows: Sequence[Mapping[str, float]],
    truth: Sequence[bool],
    shares: Sequence[float],
    priors: Sequence[float],
) -> dict[str, float]:
    """Fit a ridge logistic regression by Newton's method. Its log-odds add to `priors`."""
    names = list(rows[0])
    evidence = np.array([[row[name] for name in names] for row in rows], float)
    ridge = np.diag([RIDGE / 20 if name == "bias" else RIDGE for name in names])
    weights = np.zeros(len(names))
    for _ in range(15):
        chances = 1 / (1 + np.exp(-evidence @ weights - priors))
        slope = evidence.T @ (shares * (chances - truth)) + ridge @ weights
        curvature = (evidence.T * shares * chances * (1 - chances)) @ evidence + ridge
        weights -= np.linalg.solve(curvature, slope)
    return dict(zip(names, (weights.round(2) + 0).tolist(), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", nargs="+", type=Path, help="folders of git repositories")
    parser.add_argument("--commits", type=int, default=400, help="from each repository")
    parser.add_argument("--since", help="only commits after this date")
    parser.add_argument("--score", action="store_true", help="only score the present weights")
    parser.add_argument("--output", type=Path, default=WEIGHTS_FILE)
    parser.add_argument("--model", default="smollm2-135m", help="the judge")
    options = parser.parse_args()

    tallies: list[CommitTally] = []
    examples: list[Example] = []
    for repository in options.repositories:
        commits = choose_commits(
            repository, options.commits, seed=0, since=options.since, max_keys=None
        )
        for tally, found in record(repository, commits, is_for_fitting=not options.score):
            tallies.append(tally)
            examples += found
    print_summary("the present weights", summarise(tallies))
    if options.score:
        return
    sources = sorted({example.candidate.source for example in examples})
    weights = {s: fit([each for each in examples if each.candidate.source == s]) for s in sources}
    weights["judge"] = fit_judge(close_cases(examples, weights), options.model)
    options.output.write_text(json.dumps(weights, indent=2) + "\n")


if __name__ == "__main__":
    main()

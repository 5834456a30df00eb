"""Runs an evaluation, and sums it up in rows."""

import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from copilot_proxy.clients.evaluation.client import Client
from copilot_proxy.clients.evaluation.cursors import Case
from copilot_proxy.clients.evaluation.parsing import LANGUAGES
from copilot_proxy.clients.evaluation.problems import read_problems
from copilot_proxy.clients.evaluation.report import with_progress
from copilot_proxy.clients.evaluation.scoring import Result, Summary, summarise
from copilot_proxy.clients.evaluation.tasks import try_case, try_problem
from copilot_proxy.errors import SetupError

Listener = Callable[[Result], object]


def evaluate_cases(
    client: Client, cases: Sequence[Case], *, one_line: bool, on_result: Listener = lambda _: None
) -> dict[str, Summary]:
    groups: dict[str, list[Result]] = defaultdict(list)
    for case in with_progress(cases, "Completing"):
        result = try_case(client, case, one_line=one_line)
        on_result(result)
        for group in "all", case.kind, LANGUAGES.get(case.path.suffix, "other"):
            groups[group].append(result)
    kinds = {case.kind for case in cases}
    order = sorted(groups, key=lambda group: (group != "all", group not in kinds, group))
    return {group: summarise(groups[group]) for group in order}


def evaluate_problems(
    client: Client,
    path: Path,
    *,
    samples: int | None,
    seed: int,
    run_code: bool,
    on_result: Listener = lambda _: None,
) -> dict[str, Summary]:
    problems = read_problems(path)
    if not run_code and any(problem.suffix is None for problem in problems):
        raise SetupError(
            "HumanEval is scored by running the model's code, as you and with no sandbox. "
            "Pass --run-code to allow that."
        )
    if samples is not None and samples < len(problems):
        chosen = sorted(random.Random(seed).sample(range(len(problems)), samples))
        problems = [problems[index] for index in chosen]
    results = [
        try_problem(client, problem, run_code=run_code)
        for problem in with_progress(problems, "Solving")
    ]
    for result in results:
        on_result(result)
    return {"all": summarise(results)}

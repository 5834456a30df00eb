"""Runs the three kinds of task: a hidden line, a HumanEval function, an infilled line."""

import random
import time
from dataclasses import replace
from pathlib import Path

from copilot_proxy.clients.evaluation.client import CompletionClient
from copilot_proxy.clients.evaluation.cursors import Case, choose_cases
from copilot_proxy.clients.evaluation.problems import Problem, is_problem_file, read_problems
from copilot_proxy.clients.evaluation.report import with_progress
from copilot_proxy.clients.evaluation.running import passes
from copilot_proxy.clients.evaluation.scoring import Attempt, Result, score
from copilot_proxy.errors import SetupError

DEFAULT_CURSORS = 120
LINE_TOKENS, FUNCTION_TOKENS = 48, 256
# What ends a function for a server that does not see that by itself.
FUNCTION_STOPS = ["\ndef ", "\nclass ", "\nif ", "\nprint", "\n#", "\n@", "\nassert ", "\n```"]


async def evaluate_path(
    client: CompletionClient,
    path: Path,
    *,
    samples: int | None,
    seed: int,
    context_characters: int,
    one_line: bool,
    run_code: bool,
) -> list[Result]:
    """Score the server on a file of HumanEval problems, or on hidden lines of source code."""
    async with client:
        if is_problem_file(path):
            problems = with_progress(_choose_problems(path, samples, seed, run_code), "Solving")
            return [await _try_problem(client, problem, run_code) for problem in problems]
        count, stops = samples or DEFAULT_CURSORS, ["\n"] if one_line else []
        cases = choose_cases(path, count, seed=seed, context_characters=context_characters)
        return [
            score(case, *await _complete(client, case.prompt, case.suffix, LINE_TOKENS, stops))
            for case in with_progress(cases, "Completing")
        ]


def _choose_problems(path: Path, samples: int | None, seed: int, run_code: bool) -> list[Problem]:
    problems = read_problems(path)
    if not run_code and any(problem.suffix is None for problem in problems):
        raise SetupError(
            "HumanEval is scored by running the model's code, as you and with no sandbox. "
            "Pass --run-code to allow that."
        )
    count = min(samples or len(problems), len(problems))
    return [problems[i] for i in sorted(random.Random(seed).sample(range(len(problems)), count))]


async def _try_problem(client: CompletionClient, problem: Problem, run_code: bool) -> Result:
    if problem.suffix is None:
        # As is usual, the prompt loses its last line end: a server that does not heal trips on it.
        prompt = problem.prompt.rstrip()
        text, seconds = await _complete(client, prompt, "", FUNCTION_TOKENS, FUNCTION_STOPS)
        has_passed = passes(problem.program(prompt, text)) if run_code else None
        attempt = Attempt(place=problem.name, expected=problem.canonical_solution, suggested=text)
        return Result(attempt=attempt, seconds=seconds, passes_tests=has_passed)

    text, seconds = await _complete(client, problem.prompt, problem.suffix, LINE_TOKENS, [])
    line, hidden = _first_line(text), _first_line(problem.canonical_solution)
    case = Case(Path("problem.py"), problem.prompt, hidden, "\n" + problem.suffix)
    result = score(case, line, seconds)
    return replace(
        result,
        attempt=replace(result.attempt, place=problem.name),
        nothing_doubled=None,
        passes_tests=passes(problem.program(problem.prompt, line + "\n")) if run_code else None,
    )


async def _complete(
    client: CompletionClient, prompt: str, suffix: str, max_tokens: int, stops: list[str]
) -> tuple[str, float]:
    """Return the completion, and the seconds that it took."""
    body = {"prompt": prompt, "suffix": suffix, "max_tokens": max_tokens, "stop": stops}
    sent_at = time.perf_counter()
    return await client.ask(body), time.perf_counter() - sent_at


def _first_line(text: str) -> str:
    return next((line for line in text.split("\n") if line.strip()), "")

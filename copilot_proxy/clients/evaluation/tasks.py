"""The three kinds of task: a hidden line, a HumanEval function, an infilled line."""

from dataclasses import replace
from pathlib import Path

from copilot_proxy.clients.evaluation.client import Client
from copilot_proxy.clients.evaluation.cursors import Case
from copilot_proxy.clients.evaluation.problems import Problem
from copilot_proxy.clients.evaluation.running import passes
from copilot_proxy.clients.evaluation.scoring import Attempt, Result, score

LINE_TOKENS, FUNCTION_TOKENS = 48, 256
# What ends a function for a server that does not see that by itself.
FUNCTION_STOPS = ["\ndef ", "\nclass ", "\nif ", "\nprint", "\n#", "\n@", "\nassert ", "\n```"]


def try_case(client: Client, case: Case, *, one_line: bool) -> Result:
    stops = ["\n"] if one_line else []
    return score(
        case, client.complete(case.prompt, case.suffix, max_tokens=LINE_TOKENS, stops=stops)
    )


def try_problem(client: Client, problem: Problem, *, run_code: bool) -> Result:
    if problem.suffix is None:
        # As is usual, the prompt loses its last line end: a server that does not heal trips on it.
        prompt = problem.prompt.rstrip()
        answer = client.complete(prompt, "", max_tokens=FUNCTION_TOKENS, stops=FUNCTION_STOPS)
        has_passed = passes(problem.program(prompt, answer.text)) if run_code else None
        attempt = Attempt(
            place=problem.name, expected=problem.canonical_solution, suggested=answer.text
        )
        return Result(attempt=attempt, seconds=answer.seconds, passes_tests=has_passed)

    answer = client.complete(problem.prompt, problem.suffix, max_tokens=LINE_TOKENS, stops=[])
    line = _first_line(answer.text)
    case = Case(
        path=Path("problem.py"),
        kind="after the indent",
        above=problem.prompt,
        hidden=_first_line(problem.canonical_solution),
        below="\n" + problem.suffix,
    )
    result = score(case, replace(answer, text=line))
    return replace(
        result,
        attempt=replace(result.attempt, place=problem.name),
        nothing_doubled=None,
        passes_tests=passes(problem.program(problem.prompt, line + "\n")) if run_code else None,
    )


def _first_line(text: str) -> str:
    return next((line for line in text.split("\n") if line.strip()), "")

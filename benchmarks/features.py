"""What each editor feature contributes, on the same hidden lines."""

import argparse
import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.servers import our_server
from benchmarks.suggestions import CONTEXT, cases_in, without_times
from copilot_proxy.clients.evaluation.client import CompletionClient
from copilot_proxy.clients.evaluation.cursors import Case
from copilot_proxy.clients.evaluation.evaluate import LINE_TOKENS
from copilot_proxy.clients.evaluation.report import print_table, with_progress
from copilot_proxy.clients.evaluation.scoring import Result, score, summarise
from copilot_proxy.languages.syntax import find_syntax
from copilot_proxy.trim.cursor import read_cursor
from copilot_proxy.trim.rules import (
    RULES,
    Draft,
    Rule,
    end_before_line_below,
    end_before_rest_of_line,
    trim,
)

Rows = Iterator[tuple[str, Result]]


def leaving_out(
    label: str, rules: Sequence[Rule], case: Case, answer: str, *, ends_blocks: bool = True
) -> Rows:
    """The rules are pure, so each can be left out without running the model again."""
    syntax = find_syntax("", "", case.prompt + case.suffix)
    cursor = read_cursor(case.prompt, case.suffix, syntax, ends_blocks=ends_blocks)
    for absent in (None, *rules):
        draft = trim(cursor, Draft(answer, True), [r for r in RULES if r is not absent])
        row = f"{label}, without {absent.__name__}" if absent else label
        yield row, score(case, draft.text)


def complete(url: str, prompt: str, **fields: object) -> str:
    async def ask() -> str:
        async with CompletionClient(url, editor_id=None) as client:
            return await client.ask({"prompt": prompt, "max_tokens": LINE_TOKENS, **fields})

    return asyncio.run(ask())


def one_line(url: str, case: Case, line_end: str = "\n", **fields: object) -> Result:
    answer = complete(url, case.prompt.replace("\n", line_end), stop=["\n"], **fields)
    return replace(score(case, answer), parses=None, nothing_doubled=None)


def try_every_way(url: str, case: Case) -> Rows:
    yield "the model untouched", one_line(url, case, raw=True)
    healed = complete(url, case.prompt, stop=[])
    yield "healing", score(case, healed)
    yield "healing, CRLF left as it is", one_line(url, case, "\r\n")
    context = {"context": [f"Path: {Path(*case.path.parts[-2:])}"]}
    yield (
        "every rule and the path",
        one_line(url, case, suffix=case.suffix, extra=context, min_confidence=0),
    )
    yield from leaving_out("every rule", RULES, case, healed)

    # Two rules are for situations that those cases lack.
    half = (len(case.hidden) + 1) // 2
    inside = replace(case, hidden=case.hidden[:half], below=case.hidden[half:] + case.below)
    yield from leaving_out("code after the cursor", [end_before_rest_of_line], inside, healed)
    label = "the client ends blocks"
    yield from leaving_out(label, [end_before_line_below], case, healed, ends_blocks=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--model", default="smollm2-135m")
    parser.add_argument("--per-folder", type=int, default=102)
    options = parser.parse_args()

    results: dict[str, list[Result]] = defaultdict(list)
    with our_server(options.model, "--threads", 1, "--context", CONTEXT) as server:
        for case in with_progress(cases_in(options.folders, options.per_folder), "Completing"):
            for label, result in try_every_way(server.url, case):
                results[label].append(result)
    print_table(without_times({label: summarise(rows) for label, rows in results.items()}))


if __name__ == "__main__":
    main()

"""Prints the progress and the results of `eval` and `bench`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import TypeVar

from rich.console import Console
from rich.progress import track
from rich.table import Column, Table

from copilot_proxy.clients.evaluation.scoring import Result, Summary

T = TypeVar("T")

_COLUMNS = {
    "cases": ("Cases", "{:.0f}"),
    "lines": ("Lines", "{:.0f}"),
    "keys": ("Keys", "{:.0f}"),
    "saved": ("Keystrokes saved", "{:.1%}"),
    "exact_match": ("Exact match", "{:.1%}"),
    "edit_similarity": ("Edit similarity", "{:.1%}"),
    "parses": ("Still parses", "{:.1%}"),
    "nothing_doubled": ("Nothing doubled", "{:.1%}"),
    "passes_tests": ("Passes tests", "{:.1%}"),
    "mean_ms": ("Mean ms", "{:.0f}"),
    "median_ms": ("Median ms", "{:.1f}"),
    "p90_ms": ("p90 ms", "{:.0f}"),
    "new_file_ms": ("New\N{NO-BREAK SPACE}file ms", "{:.0f}"),
    "right": ("Right", "{:.1%}"),
    "wrong_a_line": ("Wrong a\N{NO-BREAK SPACE}line", "{:.2f}"),
    "late": ("Late", "{:.1%}"),
    "characters_a_tab": ("Characters a\N{NO-BREAK SPACE}Tab", "{:.1f}"),
}
_FAULTS = {
    "exact_match": "differs",
    "parses": "breaks the syntax",
    "nothing_doubled": "doubles text",
    "passes_tests": "fails its tests",
}


def with_progress(items: Sequence[T], label: str) -> Iterator[T]:
    """Yield the items, and show progress: a bar on a terminal, or a line for each tenth."""
    console = Console(stderr=True)
    if console.is_terminal:
        yield from track(items, label, console=console, transient=True)
        return
    for number, item in enumerate(items, 1):
        yield item
        if number * 10 // len(items) > (number - 1) * 10 // len(items):
            console.print(f"{label}: {number} of {len(items)}", markup=False)


def print_results(
    rows: Mapping[str, Summary], *, as_json: bool, wrong: Sequence[Result] | None = None
) -> None:
    if as_json:
        cases = [asdict(result.attempt) | {"failed": result.failed} for result in wrong or ()]
        listed = {} if wrong is None else {"wrong": cases}
        print(json.dumps({"version": 1, "results": rows, **listed}, indent=2))
        return
    for result in wrong or ():
        print(_describe(result), end="\n\n")
    with_intervals = {label: row for label, row in rows.items() if "saved" in row}
    for label, row in with_intervals.items():
        print_intervals(label, row)
    if others := {label: row for label, row in rows.items() if label not in with_intervals}:
        print_table(others)


def _describe(result: Result) -> str:
    """Describe a wrong case. Quoting shows white space, and keeps escape codes off the terminal."""
    attempt = result.attempt
    line = (attempt.before + "▮" + attempt.after).strip()
    texts = {"line": line, "expected": attempt.expected, "suggested": attempt.suggested}
    return "\n".join(
        [
            f"{attempt.place}: {', '.join(_FAULTS[check] for check in result.failed)}",
            *(f"  {label:<11}{text!r}" for label, text in texts.items() if text != "▮"),
        ]
    )


def print_intervals(label: str, row: Summary) -> None:
    table = Table(label, Column("", justify="right"), "95% interval", box=None)
    for name in filter(_COLUMNS.__contains__, row):
        title, form = _COLUMNS[name]
        low, high = row.get(f"{name}_low"), row.get(f"{name}_high")
        interval = "" if low is None else f"{form.format(low)} to {form.format(high)}"
        table.add_row(title, form.format(row[name]), interval)
    Console().print(table)


def print_table(rows: Mapping[str, Summary]) -> None:
    names = [name for name in _COLUMNS if any(row.get(name) is not None for row in rows.values())]
    columns = (Column(_COLUMNS[name][0].replace(" ", "\n"), justify="right") for name in names)
    table = Table(Column("", no_wrap=True), *columns, box=None)
    for label, row in rows.items():
        cells = ("" if row[name] is None else _COLUMNS[name][1].format(row[name]) for name in names)
        table.add_row(label, *cells)
    Console().print(table)

"""Judges a suggestion against the text that was hidden. Shares no logic with the server."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rapidfuzz.distance import Levenshtein

from copilot_proxy.clients.evaluation.cursors import Case
from copilot_proxy.clients.evaluation.parsing import LANGUAGES, still_parses

Summary = dict[str, float | None]
CHECKS = "exact_match", "parses", "nothing_doubled", "passes_tests"


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    """What `eval --wrong` prints of one case."""

    place: str  # a file and a line, or a problem's name
    before: str = ""  # the cursor's line, up to the cursor
    after: str = ""
    expected: str
    suggested: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    """The scores of one suggestion. A measure that does not apply is None."""

    attempt: Attempt
    seconds: float
    kind: str | None = None  # this and the language each have rows in the summary
    language: str | None = None
    exact_match: bool | None = None
    edit_similarity: float | None = None
    parses: bool | None = None
    nothing_doubled: bool | None = None  # only for an exact match
    passes_tests: bool | None = None

    @property
    def failed(self) -> list[str]:
        return [check for check in CHECKS if getattr(self, check) is False]


def score(case: Case, suggestion: str, seconds: float = 0.0) -> Result:
    first_line = suggestion.partition("\n")[0].rstrip()
    rest_of_line = case.below.partition("\n")[0].rstrip()
    # Repeating the rest of the line is still a right guess; that fault is counted apart.
    truths = case.hidden.rstrip(), (case.hidden + rest_of_line).rstrip()
    is_exact = first_line in truths
    original, edited = (case.above + text + case.below for text in (case.hidden, suggestion))
    is_doubled = first_line != truths[0] or _doubles(case, suggestion)
    line_number = case.above.count("\n") + 1
    return Result(
        attempt=Attempt(
            place=f"{case.path}:{line_number}",
            before=case.above.rpartition("\n")[2],
            after=rest_of_line,
            expected=case.hidden,
            suggested=suggestion,
        ),
        seconds=seconds,
        kind=case.kind,
        language=case.kind and LANGUAGES.get(case.path.suffix.lower(), "other"),
        exact_match=is_exact,
        edit_similarity=max(Levenshtein.normalized_similarity(first_line, t) for t in truths),
        parses=still_parses(original, edited, case.path.suffix),
        nothing_doubled=not is_doubled if is_exact else None,
    )


def _doubles(case: Case, suggestion: str) -> bool:
    added_lines = [line.rstrip() for line in suggestion.split("\n")[1:]]
    next_line = next((line.rstrip() for line in case.below.split("\n")[1:] if line.strip()), None)
    closes_more = _net_closers(suggestion) > _net_closers(case.hidden)
    return closes_more or next_line in added_lines


def _net_closers(text: str) -> int:
    return sum(map(text.count, ")]}")) - sum(map(text.count, "([{"))


def summarise_by_group(results: Sequence[Result]) -> dict[str, Summary]:
    """Summarise all results, then each kind of cursor, then each language."""
    rows = {"all": summarise(results)}
    for labels in [r.kind for r in results], [r.language for r in results]:
        for label in sorted(filter(None, set(labels))):
            rows[label] = summarise([r for r in results if label in (r.kind, r.language)])
    return rows


def summarise(results: Sequence[Result]) -> Summary:
    """Average each measure, from 0 to 1, over the cases to which it applies."""
    milliseconds = [1000 * result.seconds for result in results]
    measures = "exact_match", "edit_similarity", "parses", "nothing_doubled", "passes_tests"
    return {
        "cases": len(results),
        **{name: _mean(getattr(result, name) for result in results) for name in measures},
        "median_ms": statistics.median(milliseconds),
        "p90_ms": percentile(milliseconds, 0.9),
    }


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[int(share * len(values))]


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None

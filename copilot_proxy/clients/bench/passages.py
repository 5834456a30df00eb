"""Lines from the middle of real files, for a typist to type again."""

import random
import re
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from copilot_proxy.clients.evaluation.sources import (
    code_lines,
    explain_skipped_files,
    read_source,
    source_files,
)
from copilot_proxy.errors import SetupError

TYPISTS_FILES, TYPISTS_LINES = 30, 5
TYPISTS_CHARACTERS_ABOVE = 1000  # past the licence and most imports

_LIBRARY = Path(sysconfig.get_path("stdlib"))
_DOCSTRING = re.compile(r'""".*?"""', re.S)
_LONGEST_GAP = 60  # characters between two lines that are typed: a blank line, a bracket


class TypingPoint(NamedTuple):
    above: str  # all the file before the cursor
    rest: str  # of the line, yet to be typed
    below: str  # from the line's end on


@dataclass(frozen=True, slots=True)
class TypingPassage:
    path: Path
    text: str
    lines: tuple[tuple[int, int], ...]  # each from after its indent, which the editor supplies

    def places(self, line: tuple[int, int]) -> Iterator[TypingPoint]:
        """Yield the cursor before each of a line's characters."""
        start, end = line
        for cursor in range(start, end):
            yield TypingPoint(self.text[:cursor], self.text[cursor:end], self.text[end:])


def typists_passages(path: Path | None, count: int | None, *, seed: int) -> list[TypingPassage]:
    """Choose the typist's passages. Unless a count is given, a small folder may give fewer."""
    wanted = count or TYPISTS_FILES
    whole: list[TypingPassage] = []
    short: list[TypingPassage] = []
    for passage in _passages(path, TYPISTS_LINES, TYPISTS_CHARACTERS_ABOVE, f"typist {seed}"):
        (whole if len(passage.lines) == TYPISTS_LINES else short).append(passage)
        if len(whole) == wanted:
            break
    passages = (whole + short)[:wanted]
    _require(count or 1, passages, path, TYPISTS_CHARACTERS_ABOVE)
    return passages


def choose_passages(
    path: Path | None, count: int, *, num_lines: int, characters_above: int, seed: int
) -> list[TypingPassage]:
    """Choose one passage of exactly `num_lines` lines from each of `count` files."""
    found = _passages(path, num_lines, characters_above, seed, fewest_lines=num_lines)
    passages = list(islice(found, count))
    _require(count, passages, path, characters_above)
    return passages


def last_lines(text: str, length: int) -> str:
    return text[text.find("\n", len(text) - length - 1) + 1 :] if len(text) > length else text


def _passages(
    path: Path | None, num_lines: int, characters_above: int, seed: int | str, fewest_lines: int = 1
) -> Iterator[TypingPassage]:
    """Yield one passage from each file. With no path, use Python's standard library."""
    files = sorted(source_files(path) if path else _LIBRARY.glob("*.py"))
    chance = random.Random(seed)
    chance.shuffle(files)
    for file in files:
        text = read_source(file).replace("\r\n", "\n")
        runs = [run for run in _runs(text, num_lines) if run[0][0] >= characters_above]
        if (longest := max(map(len, runs), default=0)) >= fewest_lines:
            yield TypingPassage(
                file, text, chance.choice([run for run in runs if len(run) == longest])
            )


def _require(
    count: int, passages: list[TypingPassage], path: Path | None, characters_above: int
) -> None:
    if len(passages) < count:
        raise SetupError(
            (path and explain_skipped_files(path))
            or f"This trace needs {count} source files with code past their first "
            f"{characters_above:,} characters, and {path or _LIBRARY} has {len(passages)}."
        )


def _runs(text: str, length: int) -> Iterator[tuple[tuple[int, int], ...]]:
    """For each line of code, yield the run of at most `length` adjacent lines that it ends."""
    code = _DOCSTRING.sub(lambda prose: " " * len(prose[0]), text)
    run: list[tuple[int, int]] = []
    for line in code_lines(code):
        is_next = run and line.start() - run[-1][1] <= _LONGEST_GAP
        run = [*run, line.span(1)][-length:] if is_next else [line.span(1)]
        yield tuple(run)

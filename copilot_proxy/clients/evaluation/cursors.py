"""Hides lines of a source folder, at seeded places where a typist's cursor could be."""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from copilot_proxy.clients.evaluation.parsing import LANGUAGES
from copilot_proxy.clients.evaluation.sources import (
    code_lines,
    explain_skipped_files,
    read_source,
    source_files,
)
from copilot_proxy.errors import SetupError

CursorKind = Literal["after the indent", "mid-line", "in closed brackets"]

# Cursors come in groups, as edits do, and a group's prompts all begin at the same line.
CURSORS_PER_GROUP, LINES_PER_GROUP = 6, 16
SUFFIX_CHARACTERS = 1000
_CALL_AT_END = re.compile(r"\((?P<inside>[^()]{3,})(?P<closers>\)+[;,]?)$")


@dataclass(frozen=True, slots=True)
class Case:
    path: Path
    above: str  # all the file before the cursor
    hidden: str
    below: str  # all the file after the hidden text
    kind: CursorKind | None = None  # None for a line of a HumanEval problem
    prompt_start: int = 0

    @property
    def prompt(self) -> str:
        return self.above[self.prompt_start :]

    @property
    def suffix(self) -> str:
        end = self.below.find("\n", SUFFIX_CHARACTERS)
        return self.below if end < 0 else self.below[: end + 1]


def choose_cases(path: Path, count: int, *, seed: int, context_characters: int) -> list[Case]:
    """Choose `count` cases, or fewer if the code has no more lines."""
    chance = random.Random(seed)
    files = sorted(source_files(path))
    chance.shuffle(files)
    # One group from each file in turn, so that no large file decides the score.
    sources = [_groups(file, chance, context_characters) for file in files]
    cases: list[Case] = []
    while sources and len(cases) < count:
        source = sources.pop(0)
        if group := next(source, None):
            cases += group
            sources.append(source)
    if not cases:
        no_code = f"{path} holds no code to hide in a {', '.join(LANGUAGES)} file."
        raise SetupError(explain_skipped_files(path) or no_code)
    return cases[:count]


def _groups(path: Path, chance: random.Random, context_characters: int) -> Iterator[list[Case]]:
    text = read_source(path)
    lines = code_lines(text)
    firsts = list(range(0, len(lines), LINES_PER_GROUP))
    chance.shuffle(firsts)
    for first in firsts:
        group = lines[first : first + LINES_PER_GROUP]
        prompt_start = text.rfind("\n", 0, max(0, group[0].start() - context_characters)) + 1
        cases = []
        for index in sorted(chance.sample(range(len(group)), min(CURSORS_PER_GROUP, len(group)))):
            kind, start, end = _place_cursor(group[index], chance)
            cases.append(Case(path, text[:start], text[start:end], text[end:], kind, prompt_start))
        yield cases


def _place_cursor(line: re.Match[str], chance: random.Random) -> tuple[CursorKind, int, int]:
    start, end = line.span(1)
    call = _CALL_AT_END.search(line[1])
    if call and chance.random() < 0.5:
        inside = chance.randrange(*call.span("inside"))
        return "in closed brackets", start + inside, start + call.start("closers")
    if chance.random() < 0.4:
        return "after the indent", start, end
    return "mid-line", chance.randrange(start + 1, end - 1), end

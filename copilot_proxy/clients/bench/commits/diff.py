"""Splits the difference between two texts into the edits that a person would make."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, chain, product
from typing import Literal, NamedTuple

from rapidfuzz import fuzz
from rapidfuzz.distance import Indel, Levenshtein, Opcode

from copilot_proxy.clients.lsp.narrowing import narrow_by_tokens, tokens_of

Kind = Literal["change", "insertion", "deletion"]

MIN_SIMILARITY = 60  # percent, between a removed line and an added one that are one change
MARGIN = 10  # unchanged lines around a difference that a distance in tokens still looks at
KEYS_TO_GET_THERE, KEYS_TO_DELETE = 4, 1

_LINE = re.compile(r".*\n|.+")
_KEYSTROKE = re.compile(r"\n[ \t]*|.")


class Edit(NamedTuple):
    """An insertion or a deletion is whole lines. A change lies within one line."""

    kind: Kind
    start: int
    removed: str
    inserted: str

    @property
    def typed(self) -> str:
        """New lines are typed from the end of the line above."""
        return f"\n{self.inserted[:-1]}" if self.kind == "insertion" else self.inserted

    @property
    def keys_by_hand(self) -> int:
        return KEYS_TO_GET_THERE + KEYS_TO_DELETE * bool(self.removed) + len(keystrokes(self.typed))

    def apply(self, text: str) -> str:
        return text[: self.start] + self.inserted + text[self.start + len(self.removed) :]


def keystrokes(text: str) -> list[str]:
    """Split a text into what each key types. Enter brings its indent along."""
    return _KEYSTROKE.findall(text)


def edits_between(old: str, new: str) -> list[Edit]:
    """List the edits from the top, each placed in `old`. Both texts end in a line feed."""
    old_lines, new_lines = _LINE.findall(old), _LINE.findall(new)
    starts = [0, *accumulate(map(len, old_lines))]
    edits = []
    for removed, added in _hunks(old_lines, new_lines):
        before, after = "".join(old_lines[removed]), "".join(new_lines[added])
        if before and after and before != after:
            offset, old_part, new_part = narrow_by_tokens(before, after)
            edits.append(Edit("change", starts[removed.start] + offset, old_part, new_part))
        elif before != after:
            kind: Kind = "deletion" if before else "insertion"
            edits.append(Edit(kind, starts[removed.start], before, after))
    return edits


def is_on_shortest_way(text: str, step: str, goal: str) -> bool:
    """Check that going from `text` to `goal` through `step` edits no extra tokens."""
    start, middle, end = map(tokens_of, _without_shared_lines([text, step, goal]))
    detour = Levenshtein.distance(start, middle) + Levenshtein.distance(middle, end)
    return step != text and detour == Levenshtein.distance(start, end)


def _without_shared_lines(texts: Sequence[str]) -> list[str]:
    """Long stretches that all three texts have add nothing to a distance but its cost."""
    first, *others = files = [text.split("\n") for text in texts]
    near: set[int] = set()  # lines of the first text
    steps = [[op for op in Indel.opcodes(first, other) if op.tag != "equal"] for other in others]
    for step in chain(*steps):
        near.update(range(step.src_start - MARGIN, step.src_end + MARGIN))
    parts = [[line] if number in near else [] for number, line in enumerate(first)]
    return [
        "\n".join(_with_steps(parts, ops, lines))
        for ops, lines in zip([[], *steps], files, strict=True)
    ]


def _with_steps(parts: list[list[str]], steps: Sequence[Opcode], lines: list[str]) -> Iterator[str]:
    position = 0
    for step in steps:
        yield from chain(*parts[position : step.src_start], lines[step.dest_start : step.dest_end])
        position = step.src_end
    yield from chain(*parts[position:])


def _hunks(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[slice, slice]]:
    """Yield each pair of similar lines, run of removed lines and run of added ones."""
    top = 0  # the first line below the last hunk
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(
        None, old, new
    ).get_opcodes():
        if tag == "insert":
            shift = _best_shift(new, new_start, new_end, room=old_start - top)
            here = old_start - shift
            yield slice(here, here), slice(new_start - shift, new_end - shift)
        elif tag != "equal":
            yield from _paired(old, new, range(old_start, old_end), range(new_start, new_end))
        top = top if tag == "equal" else old_end


def _best_shift(lines: Sequence[str], start: int, end: int, room: int) -> int:
    """Work out how far up to slide added lines, so that they do not begin inside a block."""
    shifts = [0]
    while shifts[-1] < room and lines[start - len(shifts)] == lines[end - len(shifts)]:
        shifts.append(len(shifts))

    def depth(shift: int) -> tuple[bool, int]:
        first = next(filter(str.strip, lines[start - shift : end - shift]), "")
        return first.lstrip().startswith(("}", ")", "]")), len(first) - len(first.lstrip())

    return min(shifts, key=depth)


def _paired(
    old: Sequence[str], new: Sequence[str], removed: range, added: range
) -> Iterator[tuple[slice, slice]]:
    """Pair the two most similar lines of a replaced block, and then those above and below."""
    scores = {
        (i, j): fuzz.ratio(old[i].strip(), new[j].strip()) for i, j in product(removed, added)
    }
    if max(scores.values(), default=0) < MIN_SIMILARITY:
        yield slice(removed.start, removed.stop), slice(0, 0)
        yield slice(removed.stop, removed.stop), slice(added.start, added.stop)
        return
    i, j = max(scores, key=scores.__getitem__)
    yield from _paired(old, new, range(removed.start, i), range(added.start, j))
    yield slice(i, i + 1), slice(j, j + 1)
    yield from _paired(old, new, range(i + 1, removed.stop), range(j + 1, added.stop))

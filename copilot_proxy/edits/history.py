"""Works out what the user did from a file's earlier texts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b

from copilot_proxy.edits.request import Snapshot
from copilot_proxy.edits.tokens import differences, similarity

MAX_EDITS = 32
MAX_EDIT_LINES = 40  # a longer one was pasted or generated, and says little about what comes next
# Diffs take quadratic time and memory, in lines and in a line's tokens.
MAX_FILE_LINES, MAX_LINE_LENGTH = 20_000, 400
MIN_SIMILARITY = 0.6  # between a removed line and an added one that are one line changed

Lines = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Edit:
    """Replaces whole lines. It is either the user's edit or an offered one."""

    path: str
    line: int  # where it begins in the file as it is now
    old: Lines
    new: Lines

    @property
    def is_change(self) -> bool:
        return len(self.old) == len(self.new) == 1

    @property
    def stop(self) -> int:
        return self.line + len(self.new)

    @property
    def id(self) -> str:
        """A hash of the edit without its line number, so that a refusal outlasts edits above."""
        return blake2b(repr((self.path, self.old, self.new)).encode(), digest_size=8).hexdigest()


def recent_edits(history: Sequence[Snapshot], texts: Mapping[str, str]) -> list[Edit]:
    """Return the edits that lead from the snapshots to the present texts, the latest first."""
    versions = [*(snapshot.text for snapshot in history), *(texts[path] for path, _ in history)]
    if any(text.count("\n") > MAX_FILE_LINES for text in versions):
        return []
    edits: list[Edit] = []
    later_lines: dict[str, list[str]] = {}
    later_steps: dict[str, list[list[Edit]]] = {}
    for path, text in reversed(history):
        lines, steps = text.split("\n"), later_steps.setdefault(path, [])
        step = list(_edits_between(path, lines, later_lines.get(path) or texts[path].split("\n")))
        if len(step) <= MAX_EDITS:  # more at once are the work of a formatter or of git
            edits += (replace(edit, line=_line_after(edit.line, steps)) for edit in step[::-1])
        later_lines[path] = lines
        steps.insert(0, step)
    return list(filter(_is_small, edits))[:MAX_EDITS]


def _line_after(line: int, steps: Sequence[Sequence[Edit]]) -> int:
    """Follow a line through later steps, each of which lists its edits from the top."""
    for step in steps:
        for edit in step:
            if edit.line + len(edit.old) <= line:
                line += len(edit.new) - len(edit.old)
            elif edit.line < line:
                line = edit.line
    return line


def _edits_between(path: str, old: list[str], new: list[str]) -> Iterator[Edit]:
    for removed, added in differences(old, new):
        block = Edit(path, added.start, tuple(old[removed]), tuple(new[added]))
        yield from _split(block) if _is_small(block) else [block]


def _is_small(edit: Edit) -> bool:
    lines = edit.old + edit.new
    return len(lines) <= MAX_EDIT_LINES and max(map(len, lines)) <= MAX_LINE_LENGTH


def _split(block: Edit) -> Iterator[Edit]:
    """Take the changed lines out of a block, the most similar pair first."""
    path, line, old, new = block.path, block.line, block.old, block.new
    scores = {(i, j): similarity(a, b) for i, a in enumerate(old) for j, b in enumerate(new)}
    if block.is_change or max(scores.values(), default=0) < MIN_SIMILARITY:
        yield from [block] if old != new else []
        return
    i, j = max(scores, key=scores.__getitem__)
    yield from _split(Edit(path, line, old[:i], new[:j]))
    yield Edit(path, line + j, old[i : i + 1], new[j : j + 1])
    yield from _split(Edit(path, line + j + 1, old[i + 1 :], new[j + 1 :]))

"""Proposes deleting or replacing lines that recur, as the user has done with one copy."""

from collections.abc import Iterator, Sequence
from itertools import islice
from math import log
from statistics import fmean

from copilot_proxy.edits.candidate import Candidate
from copilot_proxy.edits.files import SourceFile
from copilot_proxy.edits.history import Edit, Lines
from copilot_proxy.edits.scene import Scene
from copilot_proxy.edits.tokens import indent_of, names_in, similarity, swapped_names, with_names

MAX_LINES = 8
MIN_SIMILARITY = 0.75
NUM_NEIGHBOURS = 3


def propose(scene: Scene) -> Iterator[Candidate]:
    for cause in {_rule(edit): edit for edit in reversed(scene.latest_edits)}.values():
        is_small = max(len(cause.old), len(cause.new)) <= MAX_LINES
        offset = next((at for at, line in enumerate(cause.old) if names_in([line])), None)
        if cause.is_change or not is_small or offset is None:
            continue
        anchor = cause.old[offset]  # the line to look for
        for file in scene.files_to_edit(cause, max(names_in([anchor]), key=len)):
            for line in scene.nearest(file, file.lines_like(anchor, MIN_SIMILARITY)):
                if found := _at(scene, cause, file, line - offset, (anchor, file.line(line))):
                    yield found


def _at(
    scene: Scene, cause: Edit, file: SourceFile, start: int, anchors: tuple[str, str]
) -> Candidate | None:
    stop = start + len(cause.old)
    is_beside_an_edit = any(scene.is_edited(file.path, line) for line in (start - 1, start, stop))
    if is_beside_an_edit or not 0 <= start <= stop < len(file.lines):
        return None
    old, swaps = tuple(file.lines[start:stop]), swapped_names(*anchors)
    theirs, ours = map(indent_of, anchors)
    new = tuple(
        ours + with_names(line, swaps).removeprefix(theirs)
        if line.startswith(theirs) and line
        else line
        for line in cause.new
    )
    nearby = file.lines[max(start - len(new) - 1, 0) : stop + len(new) + 1]
    is_made = new and {line.strip() for line in new} <= {line.strip() for line in nearby}
    old_alike = min(map(similarity, cause.old, old))
    if is_made or old_alike < MIN_SIMILARITY:
        return None
    own = scene.file(cause.path)
    above, below = (
        [similarity(own.line(a), file.line(b)) for a, b in zip(*sides, strict=False)] or [0]
        for sides in zip(
            _neighbours(own, cause.line, cause.stop), _neighbours(file, start, stop), strict=True
        )
    )
    repeats = sum(_are_alike(edit, cause) for edit in scene.edits)
    return Candidate(
        edit=Edit(file.path, start, old, new),
        source="similar-block",
        cause=cause,
        rule=_rule(cause),
        evidence={
            "repeats": log(repeats),
            "comment": anchors[0].lstrip().startswith(("#", "//", "/*", "*")),
            "same_anchor": similarity(*anchors) == 1,
            "anchors_alike": similarity(*anchors),
            "anchor_length": log(len(anchors[0].strip())),
            "lines_alike": old_alike,
            "above_alike": above[0],
            "below_alike": below[0],
            "both_sides_alike": min(above[0], below[0]),
            "around_alike": fmean(above + below),
            "removed": log(1 + len(old)),
            "inserted": log(1 + len(new)),
            "swapped_names": any(name in swaps for name in names_in(cause.new)),
        },
    )


def _rule(edit: Edit) -> tuple[Lines, Lines]:
    return _stripped(edit.old), _stripped(edit.new)


def _stripped(lines: Sequence[str]) -> Lines:
    return tuple(filter(None, map(str.strip, lines)))


def _are_alike(edit: Edit, other: Edit) -> bool:
    pairs = zip(_rule(edit), _rule(other), strict=True)
    return all(similarity("\n".join(a), "\n".join(b)) >= MIN_SIMILARITY for a, b in pairs)


def _neighbours(file: SourceFile, start: int, stop: int) -> tuple[list[int], list[int]]:
    """Find the nearest lines above and below that are not blank, each with the nearest first."""
    above, below = (
        list(islice((line for line in lines if file.line(line).strip()), NUM_NEIGHBOURS))
        for lines in (range(start - 1, -1, -1), range(stop, len(file.lines)))
    )
    return above, below

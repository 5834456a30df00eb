"""Finds the workspace and file that a request is about. Nothing is read from the disk."""

import posixpath
import re
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from copilot_proxy.project.index import File, Hit, Index
from copilot_proxy.project.search import CursorText
from copilot_proxy.project.workspace import Workspace

Search = Callable[[Index], list[Hit]]

NUM_COMPARED = 4  # of the files that a search finds
MOST_NAMESAKES = 100
SHORTEST_TELLING_LINE = 8
# To be known by the lines around the cursor, a file must hold this share of their characters, and
# more characters than idioms such as `if __name__ == "__main__":` have.
LEAST_SHARE, LEAST_CHARACTERS = 0.5, 60

# Unrelated projects have the same imports and licence headers.
_COMMONPLACE = re.compile(r"#|//|/?\*|--|<!|(?:import|from|use|using|package)\s|.*\brequire\(")


class Match(NamedTuple):
    workspace: Workspace
    file: File | None  # None for a file that is new, or is not indexed


class _Evidence(NamedTuple):
    """Reasons to think that a request is about a file, from the strongest down."""

    depth: int  # of the workspace's folder, if the request's absolute path lies in it
    is_namesake: bool
    shared_text: float
    has_whole_path: bool


def recognise(
    workspaces: Sequence[Workspace],
    place: CursorText,
    hits_in: Search,
    buffers: Mapping[Match, str],
) -> Match | None:
    """Return the one workspace that holds the request's absolute path, or else its text."""
    path = posixpath.normpath(place.path.replace("\\", "/").removeprefix("file://"))
    place = place._replace(path=place.path and path)
    found: list[tuple[_Evidence, Match]] = []
    for workspace in workspaces:
        with suppress(sqlite3.DatabaseError), workspace.reading() as index:
            found += _candidates(workspace, index, place, hits_in, buffers)
    best = max((evidence for evidence, _ in found), default=None)
    winners = {match for evidence, match in found if evidence == best}
    if len({match.workspace for match in winners}) != 1:
        return None
    return winners.pop() if len(winners) == 1 else Match(winners.pop().workspace, None)


def _candidates(
    workspace: Workspace,
    index: Index,
    place: CursorText,
    hits_in: Search,
    buffers: Mapping[Match, str],
) -> Iterator[tuple[_Evidence, Match]]:
    root = workspace.root
    if Path(place.path).is_relative_to(root):
        path = Path(place.path).relative_to(root).as_posix()
        files = (file for file in index.named(Path(path).name) if file.path == path)
        yield _Evidence(len(root.parts), True, 1, True), Match(workspace, next(files, None))
        return

    lines, path = _telling_lines(place), place.path
    namesakes = [file for file in index.named(Path(path).name) if _may_be(file.path, path)]
    for file in namesakes[:MOST_NAMESAKES] or _most_alike(hits_in(index)):
        unsaved = buffers.get(Match(workspace, file), "")
        if share := _share_held(lines, f"{index.text(file)}\n{unsaved}"):
            # A new file may have begun as a copy of this one, which then tells only the workspace.
            is_it = bool(namesakes) or not path
            evidence = _Evidence(0, bool(namesakes), share, file.path == path)
            yield evidence, Match(workspace, file if is_it else None)


def _most_alike(hits: list[Hit]) -> list[File]:
    return [*dict.fromkeys(hit.file for hit in hits)][:NUM_COMPARED]


def _may_be(indexed: str, given: str) -> bool:
    """Whether one path ends with the other: the editor's folder may not be the workspace's."""
    ours, theirs = f"/{indexed}".lower(), f"/{given}".lower()
    return ours.endswith(theirs) or theirs.endswith(ours)


def _telling_lines(place: CursorText) -> set[str]:
    above = place.prefix[-4000:].split("\n")[:-1]
    below = place.suffix[:2000].split("\n")[1:]
    lines = (line for line in map(str.strip, above + below) if len(line) >= SHORTEST_TELLING_LINE)
    return {line for line in lines if not _COMMONPLACE.match(line)}


def _share_held(lines: set[str], text: str) -> float:
    held = sum(map(len, lines.intersection(map(str.strip, text.split("\n")))))
    share = held / max(1, sum(map(len, lines)))
    return share if share >= LEAST_SHARE and held >= LEAST_CHARACTERS else 0

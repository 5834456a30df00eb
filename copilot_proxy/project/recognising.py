"""Which workspace a request is about, and which of its files. Nothing is read from the disk."""

import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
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
LEAST_SHARE = 0.5  # of the lines around the cursor that a file must hold, to be known by them

_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")


class Match(NamedTuple):
    workspace: Workspace
    file: File | None  # None for a file that is new, or is not indexed


class _Evidence(NamedTuple):
    """In the order in which it counts."""

    is_inside: bool  # the path is absolute, and lies in the workspace
    has_file: bool
    shared_lines: float
    has_whole_path: bool
    has_name: bool  # the editor's name for the repository is the workspace's
    has_folder: bool


def recognise(workspaces: Sequence[Workspace], place: CursorText, hits_in: Search) -> Match | None:
    """None if nothing speaks for one workspace above all others."""
    place = place._replace(path=place.path.replace("\\", "/").removeprefix("file://"))
    found: list[tuple[_Evidence, Match]] = []
    for workspace in workspaces:
        with suppress(sqlite3.DatabaseError), workspace.reading() as index:
            found += _candidates(workspace, index, place, hits_in)
    best = max((evidence for evidence, _ in found), default=None)
    winners = [match for evidence, match in found if evidence == best]
    if not best or len({match.workspace for match in winners}) > 1:
        return None
    is_elsewhere = _ABSOLUTE.match(place.path) and not (best.is_inside or best.shared_lines)
    if is_elsewhere or (len(workspaces) > 1 and not any(best)):
        return None
    return winners[0] if len(winners) == 1 else Match(winners[0].workspace, None)


def _candidates(
    workspace: Workspace, index: Index, place: CursorText, hits_in: Search
) -> Iterator[tuple[_Evidence, Match]]:
    root = workspace.root
    is_inside = Path(place.path).is_relative_to(root)
    path = Path(place.path).relative_to(root).as_posix() if is_inside else place.path
    folder, _, name = path.rpartition("/")
    has_name = place.repo.rpartition("/")[2] == root.name
    has_folder = bool(folder) and index.has_folder(f"{folder}/")
    unknown = _Evidence(is_inside, False, 0, False, has_name, has_folder)
    yield unknown, Match(workspace, None)

    lines = _telling_lines(place)
    namesakes = [file for file in index.named(name) if _may_be(file.path, path, is_whole=is_inside)]
    for file in namesakes[:MOST_NAMESAKES] or _most_alike(hits_in(index)):
        share = _share_held(lines, index.text(file))
        if namesakes or share:
            # A new file may have begun as a copy of this one, which then tells only the workspace.
            is_it = bool(namesakes) or not path
            evidence = unknown._replace(
                has_file=is_it, shared_lines=share, has_whole_path=file.path == path
            )
            yield evidence, Match(workspace, file if is_it else None)


def _most_alike(hits: list[Hit]) -> list[File]:
    return [*dict.fromkeys(hit.file for hit in hits)][:NUM_COMPARED]


def _may_be(indexed: str, given: str, *, is_whole: bool) -> bool:
    """The editor's folder may lie inside the workspace, or hold it."""
    ours, theirs = f"/{indexed}".lower(), f"/{given}".lower()
    return ours == theirs or (not is_whole and (ours.endswith(theirs) or theirs.endswith(ours)))


def _telling_lines(place: CursorText) -> set[str]:
    above = place.prefix[-2000:].split("\n")[:-1]
    below = place.suffix[:1000].split("\n")[1:]
    return {line for line in map(str.strip, above + below) if len(line) >= SHORTEST_TELLING_LINE}


def _share_held(lines: set[str], text: str) -> float:
    share = len(lines.intersection(map(str.strip, text.split("\n")))) / max(1, len(lines))
    return share if share >= LEAST_SHARE else 0

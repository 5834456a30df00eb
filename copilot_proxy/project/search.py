"""Finds the files that are most like the text around a cursor."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, chain, islice, takewhile, zip_longest
from operator import eq
from typing import Literal, NamedTuple

from copilot_proxy.project.index import File, Hit, Index

Use = Literal["similar", "imported", "counted"]  # the first two weigh more

MAX_WORDS = 40
MAX_CHUNKS_RANKED = 500  # each takes a few microseconds
MAX_IMPORTS, IMPORTS_REACH = 40, 10_000  # statements, in so many characters from the top
NUM_SIMILAR = 4
NUM_HITS = 80
NUM_NEIGHBOURS = 150  # on each side

_WORD = re.compile(r"[^\W\d]\w{2,63}")
_IMPORT = re.compile(
    r"(?:^(?:from|import|use|mod|#include)|^\} from|\brequire)\b(.{1,200})", re.MULTILINE
)
_PATH_PART = re.compile(r"\w[\w-]*")


class CursorText(NamedTuple):
    """The text around a cursor, and its file. The path and the repository's name may be empty."""

    prefix: str
    suffix: str
    path: str = ""
    repo: str = ""

    @property
    def lines_above(self) -> str:
        return self.prefix[: self.prefix.rfind("\n") + 1]

    @property
    def lines_below(self) -> str:
        return self.suffix.partition("\n")[2]

    def is_beside(self, earlier: "CursorText") -> bool:
        """Whether only the cursor's line was typed in. Some editors drop the top line for it."""
        above, above_then = self.lines_above, earlier.lines_above
        line, line_then = self.prefix[len(above) :], earlier.prefix[len(above_then) :]
        is_typed_on = line.startswith(line_then) or line_then.startswith(line)
        is_same_frame = self._replace(prefix="") == earlier._replace(prefix="")
        return is_same_frame and is_typed_on and above_then.endswith(above)


def search(index: Index, place: CursorText) -> list[Hit]:
    """Rank chunks by BM25 for the rarest of the words near the cursor."""
    words = islice(dict.fromkeys(_words_by_nearness(place)), MAX_WORDS)
    counts = {word: count for word in words if (count := index.num_chunks_with(word))}
    rarest = sorted(counts, key=counts.__getitem__)
    rarest = rarest[
        : bisect_right([*accumulate(map(counts.__getitem__, rarest))], MAX_CHUNKS_RANKED)
    ]
    return index.search(rarest, NUM_HITS)


def by_relevance(
    index: Index, hits: list[Hit], whole: CursorText, own: File | None
) -> dict[File, Use]:
    path, similar = own.path if own else whole.path, [*dict.fromkeys(hit.file for hit in hits)]
    groups: dict[Use, list[File]] = {
        "similar": similar[:NUM_SIMILAR],
        "imported": _imported(index, whole.prefix[:IMPORTS_REACH], path),
        "counted": similar + _neighbours(index, path),
    }
    uses: dict[File, Use] = {}
    for use, files in groups.items():
        uses |= {file: use for file in files if file not in uses and file != own}
    return uses


def _imported(index: Index, above: str, path: str) -> list[File]:
    """Find imported files, latest first. In every language an import spells the end of a path."""
    found: list[File] = []
    for statement in _IMPORT.findall(above)[::-1][:MAX_IMPORTS]:
        parts = _PATH_PART.findall(statement.lower())[:MAX_WORDS]
        fit = partial(_fit, parts=parts, importer=path)
        found += (max(files, key=fit) for part in parts if (files := index.named(part)))
    return found


def _fit(file: File, parts: list[str], importer: str) -> tuple[int, int]:
    """Rank files of one name: by the folders that the import names, and then by nearness."""
    folders = file.path.split("/")
    shared = takewhile(bool, map(eq, folders, importer.split("/")))
    return sum(folder.lower() in parts for folder in folders), sum(shared)


def _neighbours(index: Index, path: str) -> list[File]:
    """List the files near a path in the tree, those with its extension first."""
    pairs = zip_longest(*index.beside(path, NUM_NEIGHBOURS))
    ending = "." + path.rpartition(".")[2]
    files = filter(None, chain.from_iterable(pairs))
    return sorted(files, key=lambda file: not file.path.endswith(ending))


def _words_by_nearness(place: CursorText) -> Iterator[str]:
    above = _WORD.findall(place.prefix[-4000:].lower())[::-1]
    below = _WORD.findall(place.suffix[:1000].lower())
    # The text above says more of what comes next, so it gives two words for each one from below.
    turns = zip_longest(above[::2], above[1::2], below)
    return filter(None, chain.from_iterable(turns))

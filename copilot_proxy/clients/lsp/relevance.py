"""Ranks passages of other files by the names that they share with the code at the cursor."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from pathlib import PurePath
from typing import NamedTuple

from copilot_proxy.clients.lsp.open_files import MAX_OTHER_FILES

PASSAGE_LINES = 16
MAX_PASSAGE_LENGTH = 800
MIN_SHARED_NAMES = 2

_NAME = re.compile(r"[^\W\d]\w{2,}")
_KEYWORDS = frozenset(
    re.findall(
        r"\w+",
        """and are async await bool break case class const continue def elif else end export false
        False for from func function import include int let local new nil None not null private pub
        public return self static str string struct that the then this true True use var void while
        with""",
    )
)


class Passage(NamedTuple):
    path: str
    text: str


def rank(nearby: str, files: Mapping[str, str]) -> list[Passage]:
    """Return each file's best passage, best first. A rare name counts for more."""
    wanted = _names(nearby)
    candidates = [
        (Passage(path, passage), wanted & names, len(names))
        for path, text in files.items()
        for passage, names in _passages(path, text)
    ]
    counts = Counter(name for _, shared, _ in candidates for name in shared)

    def score(shared: frozenset[str], num_names: int) -> float:
        rarity = math.fsum(math.log(1 + len(candidates) / counts[name]) for name in shared)
        return rarity / math.sqrt(num_names)

    relevant = [found for found in candidates if len(found[1]) >= MIN_SHARED_NAMES]
    best: dict[str, Passage] = {}
    for passage, _, _ in sorted(relevant, key=lambda found: -score(*found[1:])):
        best.setdefault(passage.path, passage)
    return list(best.values())


@lru_cache(maxsize=2 * MAX_OTHER_FILES)
def _passages(path: str, text: str) -> list[tuple[str, frozenset[str]]]:
    """Cut a text into passages that overlap by half, so that a short function is whole in one."""
    lines = text.split("\n")
    step = PASSAGE_LINES // 2
    passages = []
    for start in range(0, max(len(lines) - step, 1), step):
        passage = "\n".join(lines[start : start + PASSAGE_LINES])
        if len(passage) > MAX_PASSAGE_LENGTH:
            passage = passage[:MAX_PASSAGE_LENGTH].rpartition("\n")[0]
        # An import names the file itself.
        passages.append((passage.strip("\n"), _names(f"{PurePath(path).stem} {passage}")))
    return passages


def _names(text: str) -> frozenset[str]:
    return frozenset(_NAME.findall(text)) - _KEYWORDS

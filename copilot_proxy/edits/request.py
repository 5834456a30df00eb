"""A request for the next edit, and its answer. Every text has line feeds for line ends."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

MIN_CONFIDENCE = 0.6


class Snapshot(NamedTuple):
    """A file's text before a burst of typing."""

    path: str
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class EditRequest:
    path: str
    line: int  # the cursor's, from 0
    texts: Mapping[str, str]  # of this file and the other open ones, by path
    history: Sequence[Snapshot] = ()  # oldest first
    language: str = ""
    refused: frozenset[str] = field(default_factory=frozenset)  # ids of offers
    reaches_other_files: bool = False
    min_confidence: float = MIN_CONFIDENCE
    editable: range | None = None  # the lines that an offer may touch, if not all


@dataclass(frozen=True, slots=True, kw_only=True)
class Offer:
    """Puts the lines `new` in place of the lines `old`, which begin at `line`."""

    id: str
    path: str
    line: int
    old: str
    new: str
    source: str
    confidence: float | None  # None from a model whose engine gives no scores

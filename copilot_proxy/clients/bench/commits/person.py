"""A person who makes a commit by hand, and takes each suggestion that is right."""

import time
from collections import Counter
from collections.abc import Awaitable
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple, Protocol, TypeVar

from copilot_proxy.clients.bench.commits.diff import (
    Edit,
    edits_between,
    is_on_shortest_way,
    keystrokes,
)
from copilot_proxy.clients.bench.commits.repository import Commit

T = TypeVar("T")

KEYS_FOR_AN_OFFER = 2  # one Tab jumps, and one applies


class Suggestion(NamedTuple):
    """Puts `text` in place of the characters from `start` to `end`, as ghost text or an offer."""

    path: str
    start: int
    end: int
    text: str
    source: str = ""

    def apply(self, text: str) -> str:
        return text[: self.start] + self.text + text[self.end :]


class Editor(Protocol):
    def open(self, path: str, text: str) -> None: ...

    def replace(self, path: str, start: int, end: int, text: str) -> None: ...

    async def ghost_text(self, path: str, cursor: int) -> Suggestion | None: ...

    async def next_edit(self, path: str, cursor: int) -> Suggestion | None: ...

    async def answer(self, *, accepts: bool) -> None:
        """Accept or refuse the latest suggestion."""

    async def pause(self) -> None: ...


class Miss(NamedTuple):
    """A key that was typed by hand, or an offer that was wrong."""

    kind: str  # of the edit, or "offer"
    path: str
    before: str  # on the cursor's line
    after: str
    wanted: str  # the rest of the edit
    suggested: str


@dataclass(slots=True)
class CommitTally:
    sha: str
    keys_by_hand: Counter[str] = field(default_factory=Counter)  # by kind of edit
    keys: Counter[str] = field(default_factory=Counter)
    ghost_texts: list[bool] = field(default_factory=list)  # whether each distinct one was right
    ghost_waits: list[float] = field(default_factory=list)  # seconds
    num_later_edits: int = 0
    offered: Counter[str] = field(default_factory=Counter)  # later edits, by the offer's source
    num_finished_by_offers: int = 0
    offers: list[tuple[str, bool]] = field(default_factory=list)  # source, and whether right
    offer_waits: list[float] = field(default_factory=list)
    misses: list[Miss] = field(default_factory=list)


@dataclass(frozen=True, slots=True, kw_only=True)
class Habits:
    uses_ghost_text: bool = True
    works_upwards: bool = False  # from the bottom of each file, so that imports come last


class Person:
    def __init__(self, commit: Commit, editor: Editor, habits: Habits) -> None:
        self._goals, self._editor, self._habits = commit.after, editor, habits
        self._texts = dict(commit.before)
        self._opened: set[str] = set()
        self._remaining = {p: edits_between(t, commit.after[p]) for p, t in commit.before.items()}
        # An edit that takes several offers is counted at the first.
        self._untouched = {path: _contents(edits) for path, edits in self._remaining.items()}
        self._path, self._cursor = "", 0
        self._tally = CommitTally(commit.sha)

    async def make_commit(self) -> CommitTally:
        planned = [edit for edits in self._remaining.values() for edit in edits]
        self._tally.num_later_edits = len(planned) - 1
        for edit in planned:
            self._tally.keys_by_hand[edit.kind] += edit.keys_by_hand
        while path := next((path for path, edits in self._remaining.items() if edits), None):
            await self._make_by_hand(path, self._remaining[path][-self._habits.works_upwards])
            while await self._take_an_offer():
                pass
        return self._tally

    def would_take(self, offer: Suggestion) -> bool:
        """Check that an offer is one of the edits that remain, or a step on a shortest way."""
        if not (edits := self._remaining.get(offer.path)):
            return False
        text, goal = self._texts[offer.path], self._goals[offer.path]
        result = offer.apply(text)
        is_planned = any(edit.apply(text) == result for edit in edits)
        return is_planned or (result.endswith("\n") and is_on_shortest_way(text, result, goal))

    async def _make_by_hand(self, path: str, edit: Edit) -> None:
        self._tally.keys[edit.kind] += edit.keys_by_hand
        self._untouched[path] -= _contents([edit])
        self._remaining[path] = _without(edit, self._remaining[path])
        end, keys = edit.start + len(edit.removed), keystrokes(edit.typed)
        if edit.kind == "insertion":
            self._replace(path, edit.start, end, keys.pop(0)[1:] + "\n")
            self._cursor -= 1
        else:
            self._replace(path, edit.start, end, "")
        if self._habits.uses_ghost_text and edit.kind != "deletion":
            await self._type(keys, edit)
        else:
            self._insert("".join(keys))

    async def _type(self, keys: list[str], edit: Edit) -> None:
        """Press each key, or Tab where the ghost text is right and saves one."""
        verdicts: dict[str, bool] = {}  # ghost text that is typed through counts once
        num_done = 0
        while True:
            asking = self._editor.ghost_text(self._path, self._cursor)
            ghost = self._added_by(await _timed(asking, self._tally.ghost_waits))
            if not num_done:
                await self._editor.pause()
            rest = keys[num_done:]
            is_right = "".join(rest).startswith(ghost)
            # Ghost text that ends inside an indent has pressed that Enter.
            starts = accumulate(map(len, rest[:-1]), initial=0)
            gain = sum(start < len(ghost) for start in starts) if is_right else 0
            if gain > 1 or not is_right:
                verdicts["".join(keys[:num_done]) + ghost] = is_right
            if gain > 1:
                self._tally.keys[edit.kind] -= gain - 1
            elif rest or ghost:
                self._note_miss(edit.kind, "".join(rest), ghost)
            if not rest:
                break
            self._insert("".join(rest[: max(gain, 1)]))
            num_done += max(gain, 1)
            if gain > 1:
                await self._editor.answer(accepts=True)
        self._tally.ghost_texts += verdicts.values()

    def _added_by(self, ghost: Suggestion | None) -> str:
        """Return what ghost text would add. If it would also drop text, a NUL marks it wrong."""
        if ghost is None:
            return ""
        text = self._texts[self._path]
        before, after, result = text[: self._cursor], text[self._cursor :], ghost.apply(text)
        only_adds = result.startswith(before) and result[len(before) :].endswith(after)
        return result[len(before) : len(result) - len(after)] if only_adds else f"{ghost.text}\0"

    async def _take_an_offer(self) -> bool:
        asking = self._editor.next_edit(self._path, self._cursor)
        if not (offer := await _timed(asking, self._tally.offer_waits)):
            return False
        is_right = self.would_take(offer)
        self._tally.offers.append((offer.source, is_right))
        if is_right:
            left = self._edits_left_after(offer)
            self._count_taken(offer, left)
            self._remaining[offer.path] = left
            self._replace(offer.path, offer.start, offer.end, offer.text)
        else:
            self._note_miss("offer", "", f"{offer.source} in {offer.path}: {offer.text}")
        await self._editor.answer(accepts=is_right)
        return is_right

    def _edits_left_after(self, offer: Suggestion) -> list[Edit]:
        text, edits = self._texts[offer.path], self._remaining[offer.path]
        result = offer.apply(text)
        same = next((edit for edit in edits if edit.apply(text) == result), None)
        return _without(same, edits) if same else edits_between(result, self._goals[offer.path])

    def _count_taken(self, offer: Suggestion, left: list[Edit]) -> None:
        edits = self._remaining[offer.path]
        num_finished = len(edits) - len(left)
        touched = (_contents(edits) - _contents(left)) & self._untouched[offer.path]
        self._untouched[offer.path] -= touched
        self._tally.offered[offer.source] += min(touched.total(), max(num_finished, 1))
        self._tally.num_finished_by_offers += num_finished
        nearest = min(edits, key=lambda edit: abs(edit.start - offer.start))
        self._tally.keys[nearest.kind] += KEYS_FOR_AN_OFFER

    def _insert(self, text: str) -> None:
        self._replace(self._path, self._cursor, self._cursor, text)

    def _replace(self, path: str, start: int, end: int, text: str) -> None:
        old = self._texts[path]
        if path not in self._opened:
            self._opened.add(path)
            self._editor.open(path, old)
        if text or start < end:
            self._editor.replace(path, start, end, text)
        self._texts[path] = old[:start] + text + old[end:]
        self._path, self._cursor = path, start + len(text)

    def _note_miss(self, kind: str, wanted: str, suggested: str) -> None:
        text = self._texts[self._path]
        before = text[: self._cursor].rpartition("\n")[2]
        after = text[self._cursor :].partition("\n")[0]
        self._tally.misses.append(Miss(kind, self._path, before, after, wanted, suggested))


def _without(made: Edit, edits: list[Edit]) -> list[Edit]:
    """Return the other edits, each moved to where it lies once this one is made."""
    index, growth = edits.index(made), len(made.inserted) - len(made.removed)
    return edits[:index] + [edit._replace(start=edit.start + growth) for edit in edits[index + 1 :]]


def _contents(edits: list[Edit]) -> Counter[tuple[str, str]]:
    return Counter((edit.removed, edit.inserted) for edit in edits)


async def _timed(work: Awaitable[T], waits: list[float]) -> T:
    started_at = time.perf_counter()
    result = await work
    waits.append(time.perf_counter() - started_at)
    return result

"""Follows each suggestion from its answer to its acceptance. All of it is in memory."""

import asyncio
from collections import Counter, OrderedDict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Literal, TypeVar

from copilot_proxy.languages.syntax import find_language
from copilot_proxy.usage.store import Cell

EventType = Literal["view", "select", "keep", "dismiss"]
K = TypeVar("K")
V = TypeVar("V")

MAX_ANSWERS = 16_384  # an event can name only the latest ones
MAX_EDITORS = 4096
# Editors send a window that slides, so a cursor is known by the characters before it.
ANCHOR_LENGTH = 128
MAX_TYPED_SINCE = 128  # between accepting a suggestion and asking again
MIN_INFERRED = 2  # characters; one is as likely to have been typed


@dataclass(slots=True)
class Suggestion:
    """One ghost text. While it is typed through, several answers each hold the rest of it."""

    row: tuple[str, str, str]  # owner, day and language
    anchor: str
    rest: str
    is_shown: bool = False
    num_inferred: int = 0  # characters
    num_reported: dict[str, int] = field(default_factory=dict)  # by completion id
    counted: dict[str, int] = field(default_factory=dict)

    def counts(self) -> dict[str, int]:
        saved = sum(self.num_reported.values()) if self.num_reported else self.num_inferred
        return {
            "shown": int(self.is_shown or saved > 0),
            "accepted": int(saved > 0),
            "inferred": int(saved > 0 and not self.num_reported),
            "characters_saved": saved,
        }

    def type_through(self, before: str) -> bool:
        """Advance to this cursor if the user has typed a part of the text. Return whether so."""
        start = before.rfind(self.anchor) if self.anchor else 0
        typed = before[start + len(self.anchor) :]
        if start < 0 or not self.rest.startswith(typed) or len(typed) >= len(self.rest.rstrip()):
            return False
        self.anchor, self.rest = before[-ANCHOR_LENGTH:], self.rest[len(typed) :]
        return True


@dataclass(slots=True)
class OfferedEdit:
    """One next edit, however often it is offered before it is applied."""

    row: tuple[str, str, str]
    is_shown: bool = False
    is_accepted: bool = False
    counted: dict[str, int] = field(default_factory=dict)

    def counts(self) -> dict[str, int]:
        return {"edits_shown": int(self.is_shown), "edits_accepted": int(self.is_accepted)}


@dataclass(slots=True)
class Screen:
    """What one editor is thought to show."""

    ghost: Suggestion | None = None
    ahead: Suggestion | None = None  # fetched early, to be shown if the ghost is accepted
    reports: set[str] = field(default_factory=set)  # kinds that need no inferring


@dataclass(slots=True, kw_only=True)
class Answer:
    id: str
    texts: Mapping[int, str]  # by choice; they grow while it is streamed
    row: tuple[str, str, str]
    anchor: str
    screen: Screen | None
    is_ahead: bool
    suggestion: Suggestion | None = None


class Ledger:
    def __init__(self) -> None:
        self.unsaved = Counter[Cell]()
        self.has_changed = asyncio.Event()
        self._answers = OrderedDict[tuple[str, str], Answer]()
        self._screens = OrderedDict[tuple[str, str], Screen]()
        self._edits = OrderedDict[tuple[str, str], OfferedEdit]()

    def note_request(
        self,
        completion_id: str,
        texts: Mapping[int, str],
        *,
        owner: str,
        editor_id: str | None,
        prefix: str,
        language: str = "",
        path: str = "",
        is_ahead: bool = False,
        may_be_ahead: bool = False,
        reported_events: Collection[str] = (),
    ) -> Answer:
        """Record a request, and infer from its cursor what became of the editor's last suggestion.

        With no editor, nothing is inferred, and only events count. A request that is ahead pretends
        that the suggestion on the screen has been accepted. A client that `may_be_ahead` does not
        say so, and its request is taken to be ahead if it ends where that suggestion does.
        What the editor reports by `reported_events` is never inferred.
        """
        screen = None
        if editor_id is not None:
            screen = self._screens.get((owner, editor_id)) or Screen()
            _keep(self._screens, (owner, editor_id), screen, MAX_EDITORS)
            screen.reports.update(kind for kind in ("view", "select") if kind in reported_events)
            is_ahead = self._follow(screen, prefix, is_ahead, may_be_ahead)
        answer = Answer(
            id=completion_id,
            texts=texts,
            row=_row(owner, language, path),
            anchor=_end_of(prefix, ANCHOR_LENGTH),
            screen=screen,
            is_ahead=is_ahead,
        )
        _keep(self._answers, (owner, completion_id), answer, MAX_ANSWERS)
        return answer

    def note_sent(self, answer: Answer) -> None:
        """Record that the answer has reached the editor, or as much as the editor waited for."""
        if answer.suggestion or not any(map(str.strip, answer.texts.values())):
            return
        text, screen = answer.texts.get(0, "").replace("\r", ""), answer.screen
        answer.suggestion = Suggestion(answer.row, answer.anchor, text)
        if screen is None or not text:
            return
        ghost = screen.ghost
        if answer.is_ahead:
            screen.ahead = answer.suggestion
        elif ghost and ghost.anchor == answer.anchor and _agree(ghost.rest, text):
            answer.suggestion, ghost.rest = ghost, text
        else:
            self._show(screen, answer.suggestion)

    def note_edit(self, offer_id: str, *, owner: str, language: str, path: str) -> None:
        """Record that a next edit was offered. It counts only by the editor's events."""
        edit = self._edits.get((owner, offer_id))
        if edit is None or edit.is_accepted:  # then this is the same change in another place
            edit = OfferedEdit(_row(owner, language, path))
        _keep(self._edits, (owner, offer_id), edit, MAX_ANSWERS)

    def note_event(
        self,
        event: EventType,
        completion_id: str,
        *,
        owner: str,
        choice_index: int = 0,
        characters: int | None = None,
        is_one_line: bool = False,
    ) -> None:
        """Record an editor's report. `characters` is a running total, so a repeat adds nothing.

        Only "keep" lowers that total: it says how much of the accepted text is still there.
        """
        if edit := self._edits.get((owner, completion_id)):
            edit.is_shown = True
            if event in ("select", "keep"):
                edit.is_accepted = characters != 0
            self._count(edit)
        answer = self._answers.get((owner, completion_id))
        if answer is None or not (text := answer.texts.get(choice_index)):
            return
        self.note_sent(answer)  # a stream may be acted on before it ends
        if not (suggestion := answer.suggestion):
            return
        part = text.lstrip("\r\n").partition("\n")[0] if is_one_line else text
        taken = part[:characters] if event in ("select", "keep") else ""
        length = len(taken.replace("\r", ""))
        if event == "keep" or length > suggestion.num_reported.get(answer.id, 0):
            suggestion.num_reported[answer.id] = length
        suggestion.is_shown = True
        self._count(suggestion)
        if screen := answer.screen:
            screen.reports.add(event)
            if screen.ghost is suggestion and (event == "dismiss" or taken == text):
                self._show(screen, None)

    def _follow(self, screen: Screen, prefix: str, is_ahead: bool, may_be_ahead: bool) -> bool:
        """Infer the ghost text's fate from the next cursor. Return whether the request is ahead."""
        while ghost := screen.ghost:
            room = len(ghost.rest) + len(screen.ahead.rest if screen.ahead else "")
            before = _end_of(prefix, ANCHOR_LENGTH + room + MAX_TYPED_SINCE)
            if not is_ahead and ghost.type_through(before):
                break
            _, found, after = before.rpartition(ghost.anchor + ghost.rest.rstrip())
            is_past = found and after.strip()
            if not is_past and (is_ahead or (found and may_be_ahead)):
                return True
            if found and len(ghost.rest) >= MIN_INFERRED and screen.reports <= {"view"}:
                ghost.num_inferred = len(ghost.rest)
                self._count(ghost)
            self._show(screen, screen.ahead if found else None)
        return is_ahead

    def _show(self, screen: Screen, suggestion: Suggestion | None) -> None:
        screen.ghost, screen.ahead = suggestion, None
        if suggestion and "view" not in screen.reports:
            suggestion.is_shown = True
            self._count(suggestion)

    def _count(self, suggestion: Suggestion | OfferedEdit) -> None:
        """Add only the change in a suggestion's counts, as an event may correct an inference."""
        counts = suggestion.counts()
        for measure, count in counts.items():
            if change := count - suggestion.counted.get(measure, 0):
                self.unsaved[Cell(*suggestion.row, measure)] += change
                self.has_changed.set()
        suggestion.counted = counts


def _row(owner: str, language: str, path: str) -> tuple[str, str, str]:
    # Only known names are counted, so that no client can add rows of its own.
    return owner, date.today().isoformat(), find_language(language, path).name


def _end_of(prefix: str, length: int) -> str:
    return prefix[-2 * length :].replace("\r", "")[-length:]


def _agree(one: str, other: str) -> bool:
    return one.startswith(other) or other.startswith(one)


def _keep(latest: OrderedDict[K, V], key: K, value: V, limit: int) -> None:
    latest[key] = value
    latest.move_to_end(key)
    if len(latest) > limit:
        latest.popitem(last=False)

"""Which part of an editor's text the model sees.

The engine must read a prompt again from its first changed token, and a client's prompt changes at
its very start: it slides line by line, and its snippets come and go. So we remember where recent
windows began, and go on using one for as long as the client still sends that line.
"""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from copilot_proxy.completion.keystrokes.allowance import Allowance
from copilot_proxy.completion.keystrokes.reading import PromptsRead
from copilot_proxy.prompt.fitting import MOST_CHARACTERS_PER_TOKEN, Fitted, Parts, fit, keep_start
from copilot_proxy.prompt.layout import Layout, Surroundings

NUM_VIEWS_KEPT = 8
HEAD_LENGTH = 160  # characters by which a window's start is recognised
STILL_SHARE = 3 / 4  # of what would fit; the rest is room for the text to move
SUFFIX_SHARE = 1 / 6  # less than any fitting leaves it, so that its end stays still too
SNIPPET_SECONDS = 10.0  # for which a named editor's snippets are held


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class _View:
    text: str  # the window as it was first shown
    shown: Surroundings
    path: str
    offered: int  # a hash of the surroundings that the client sent, which may be huge
    is_full: bool  # False for a first window
    is_whole: bool  # it began where the client's text did
    slides: bool  # the client is known to cut its text
    made_at: float = field(default_factory=time.monotonic)


class _Found(NamedTuple):
    view: _View
    start: int


class Views:
    """One editor's windows. Requests are planned on threads, hence the lock."""

    def __init__(self, layout: Layout, read: PromptsRead, *, is_still: bool) -> None:
        self._layout = layout
        self._read = read
        self._is_still = is_still
        self._views: list[_View] = []  # the latest first
        self._lock = threading.Lock()

    def choose(
        self, parts: Parts, budget: int, allowance: Allowance, *, holds_snippets: bool
    ) -> tuple[Fitted, Fitted]:
        """The window to answer from now, and the full one, which may be the same."""
        budget = min(budget, allowance.full_window)
        parts = self._with_short_suffix(parts, allowance.suffix)
        if len(parts.prefix) <= allowance.first_window * MOST_CHARACTERS_PER_TOKEN:
            whole = fit(parts, self._layout, budget)
            if whole.parts.prefix == parts.prefix and len(whole.ids) <= allowance.first_window:
                return whole, whole
        parts = self._with_short_suffix(parts, int(budget * SUFFIX_SHARE))
        with self._lock:
            found = self._find(parts, budget, holds_snippets)
            full = self._full_window(parts, found, budget)
            if self._read.num_unread(full.ids) <= allowance.unread:
                return full, full
            for other in sorted(found, key=lambda other: other.start):
                window = self._show(other, parts, budget)
                if window and self._read.num_unread(window.ids) <= allowance.unread:
                    return window, full
            first = fit(parts, self._layout, min(budget, allowance.first_window))
            self._remember(first, parts, is_full=False, slides=False)
            return first, full

    def _with_short_suffix(self, parts: Parts, budget: int) -> Parts:
        if not parts.suffix or len(parts.suffix) * 4 <= budget:
            return parts
        kept = keep_start(parts.suffix, budget, self._layout.encode_suffix)
        return parts._replace(suffix=kept.text)

    def _find(self, parts: Parts, budget: int, holds_snippets: bool) -> list[_Found]:
        prefix, found = parts.prefix, []
        earliest = max(0, len(prefix) - budget * MOST_CHARACTERS_PER_TOKEN)
        for view in self._views:
            start = prefix.find(view.text[:HEAD_LENGTH], earliest)
            # With the cursor moved up to near its start, a window shows too little.
            is_there = start >= 0 and 2 * (len(prefix) - start) >= len(view.text)
            is_same_file = view.path == parts.around.path
            is_sent = holds_snippets or set(view.shown.snippets) <= set(parts.around.snippets)
            if is_there and is_same_file and is_sent:
                found.append(_Found(view, start))
        return found

    def _full_window(self, parts: Parts, found: Sequence[_Found], budget: int) -> Fitted:
        if not self._is_still:
            return fit(parts, self._layout, budget)
        latest = next((other for other in found if other.view.is_full), None)
        if latest and _is_current(latest, parts) and (window := self._show(latest, parts, budget)):
            return window
        slides = self._slides(parts.prefix, found)
        window = fit(parts, self._layout, budget)
        if slides or window.parts.prefix != parts.prefix:
            text = window.parts.prefix
            start = text.rfind("\n", 0, int(len(text) * (1 - STILL_SHARE))) + 1
            # Half of what that frees is for other files, and half for the lines to come.
            room = int(budget * (1 + STILL_SHARE) / 2) if start else budget
            window = fit(parts._replace(prefix=text[start:]), self._layout, room)
        self._remember(window, parts, is_full=True, slides=slides)
        return window

    def _slides(self, prefix: str, found: Sequence[_Found]) -> bool:
        """No file begins with an indent, or with what was lately a later line."""
        return (
            prefix.lstrip("\n")[:1] in (" ", "\t")
            or any(view.slides for view, _ in found)
            or any(view.text.find(prefix[:HEAD_LENGTH]) > 0 for view in self._views)
        )

    def _show(self, found: _Found, parts: Parts, budget: int) -> Fitted | None:
        """None once the window has outgrown the budget."""
        shown = Parts(parts.prefix[found.start :], parts.suffix, found.view.shown)
        window = Fitted(shown, self._layout.lay_out(*shown))
        return window if len(window.ids) <= budget else None

    def _remember(self, window: Fitted, parts: Parts, *, is_full: bool, slides: bool) -> None:
        view = _View(
            text=window.parts.prefix,
            shown=window.parts.around,
            path=parts.around.path,
            offered=hash(parts.around),
            is_full=is_full,
            is_whole=window.parts.prefix == parts.prefix,
            slides=slides,
        )
        self._views = [view, *self._views][:NUM_VIEWS_KEPT]


def _is_current(found: _Found, parts: Parts) -> bool:
    """If not, the next window is read while this one still serves."""
    view, start = found
    is_about_to_slide_off = view.slides and not view.is_whole and start < len(parts.prefix) / 16
    has_gained_a_top = view.is_whole and start > 0
    has_old_snippets = (
        view.offered != hash(parts.around) and time.monotonic() - view.made_at > SNIPPET_SECONDS
    )
    return not (is_about_to_slide_off or has_gained_a_top or has_old_snippets)

"""Which part of the text the model sees.

The engine must prefill a prompt again from its first changed token, and a client's prompt changes
at its very start: it slides line by line, and its snippets come and go. So we remember where recent
windows began, and go on using one for as long as the client still sends that line.
"""

import sys
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from copilot_proxy.config.optimizations import DEFAULT_LATENCY_BUDGET_MS
from copilot_proxy.engines.tokenizers.base import TokenIds, shared_length
from copilot_proxy.errors import InvalidRequest
from copilot_proxy.prompt.fitting import MOST_CHARACTERS_PER_TOKEN, fit, keep_start
from copilot_proxy.prompt.layout import Layout, Parts, Prompt, Snippet

UNLIMITED = sys.maxsize
ANSWER_SHARE = 1 / 4  # of the context, kept free unless max_tokens is less
# Suggestions from less than this are too poor to be worth their speed.
SMALLEST_FIRST_WINDOW, SMALLEST_FULL_WINDOW = 192, 1024
FIRST_WINDOWS_PER_FULL = 8
# Prefilling a little more than the budget allows is better than giving up a long window for it.
TOLERANCE = 1.25
FIRST_SUFFIX_SHARE = 1 / 5  # of a first window
FULL_SUFFIX_SHARE = 1 / 6  # less than any fitting leaves it, so that its end stays still too
STILL_SHARE = 3 / 4  # of what would fit; the rest is room for the text to move
NUM_KEPT = 8  # of anchors, and of cached prompts
HEAD_LENGTH = 160  # characters by which a window's start is recognised
SNIPPET_SECONDS = 10.0  # for which a named editor's snippets are held


class Budget(NamedTuple):
    """The limits on a prompt's size, in tokens."""

    limit: int  # the context, less room for the answer
    full_window: int
    first_window: int | None = None  # in a new file; None where nobody is typing
    uncached: int = UNLIMITED  # the most that a keystroke may leave the engine to prefill
    suffix: int = UNLIMITED  # it follows the cursor, so it is prefilled again for each line
    is_still: bool = True
    holds_snippets: bool = False

    @classmethod
    def of_context(cls, context_length: int, max_tokens: int) -> "Budget":
        limit = context_length - min(max_tokens, int(context_length * ANSWER_SHARE))
        return cls(limit, limit)

    def for_typing(self, seconds: float, speed: float | None, *, prefetches: bool) -> "Budget":
        """Return the budget for a keystroke that may take `seconds` to prefill, or any time if 0.

        The speed is in tokens a second. While it is unknown, there is no limit.
        """
        if speed is None:
            return self._replace(first_window=self.full_window)
        first = int(speed * (seconds or DEFAULT_LATENCY_BUDGET_MS / 1000))
        first = max(SMALLEST_FIRST_WINDOW, first)
        full = max(SMALLEST_FULL_WINDOW, first * (FIRST_WINDOWS_PER_FULL if prefetches else 1))
        full = min(self.limit, full if seconds else UNLIMITED)
        budget = Budget(self.limit, full, min(first, full))
        if not (seconds and prefetches):
            return budget
        uncached, suffix = int(first * TOLERANCE), int(first * FIRST_SUFFIX_SHARE)
        return budget._replace(uncached=uncached, suffix=suffix)


class Anchor(NamedTuple):
    """Records where a window began, so that later prompts can begin there too."""

    shown: Parts  # as it was at first
    path: str
    offered: int  # a hash of the surroundings that the client sent, which may be huge
    room: int  # tokens that it may grow to, even if the machine has slowed down since
    is_full: bool  # False for a first window
    is_whole: bool  # it began where the client's text did
    slides: bool  # the client is known to cut its text
    made_at: float


class RecentWindows(NamedTuple):
    """One editor's latest windows, and the prompts that the engine has probably cached."""

    anchors: tuple[Anchor, ...] = ()
    cached: tuple[TokenIds, ...] = ()

    def with_anchor(self, anchor: Anchor) -> "RecentWindows":
        return self._replace(anchors=(anchor, *self.anchors)[:NUM_KEPT])

    def without(self, snippets: Collection[Snippet]) -> "RecentWindows":
        kept = (a for a in self.anchors if not any(s in snippets for s in a.shown.around.snippets))
        return self._replace(anchors=tuple(kept))

    def with_cached(self, prompt_ids: Sequence[int]) -> "RecentWindows":
        ids = np.array(prompt_ids, np.int32)
        others = (old for old in self.cached if 2 * shared_length(old, ids) < len(old))
        return self._replace(cached=(ids, *others)[:NUM_KEPT])

    def num_uncached(self, prompt_ids: Sequence[int]) -> int:
        ids = np.array(prompt_ids, np.int32)
        return len(ids) - max((shared_length(old, ids) for old in self.cached), default=0)


def choose_window(
    content: Parts | tuple[int, ...],
    layout: Layout,
    budget: Budget,
    recent: RecentWindows,
    now: float,
) -> tuple[Prompt, RecentWindows]:
    if not isinstance(content, Parts):
        return Prompt(ids=content, before_cursor=slice(0, len(content))), recent
    if budget.first_window is None:
        prompt = layout.lay_out(fit(content, layout, budget.full_window))
    else:
        prompt, recent = _for_typing(content, layout, budget, budget.first_window, recent, now)
    # With nothing to continue, the model is shown the end of a previous document.
    ids = prompt.ids or tuple(sorted(layout.tokenizer.end_ids)[:1])
    if not ids:
        raise InvalidRequest("prompt: this model cannot continue an empty one.", param="prompt")
    shown = prompt.shown or content
    above = len(content.prefix) - len(shown.prefix)
    below = len(content.suffix or "") - len(shown.suffix or "")
    return replace(prompt, ids=ids, num_dropped=(above, below)), recent


def _for_typing(
    parts: Parts,
    layout: Layout,
    budget: Budget,
    first_window: int,
    recent: RecentWindows,
    now: float,
) -> tuple[Prompt, RecentWindows]:
    """Choose the longest window that is mostly cached, or else a short one."""
    parts = _with_short_suffix(parts, layout, budget.suffix)
    if whole := _if_it_fits(parts, layout, first_window):
        return whole, recent
    parts = _with_short_suffix(parts, layout, int(budget.full_window * FULL_SUFFIX_SHARE))

    def anchor_of(shown: Parts, *, is_full: bool, slides: bool = False) -> Anchor:
        is_whole = shown.prefix == parts.prefix
        path, offered = parts.around.path, hash(parts.around)
        return Anchor(shown, path, offered, budget.full_window, is_full, is_whole, slides, now)

    found = _find(recent.anchors, parts, budget)
    full = _still_window(found, parts, layout, budget, now) if budget.is_still else None
    if full is None and budget.is_still:
        slides = _slides(parts.prefix, found, recent.anchors)
        shown = _with_room_to_move(parts, layout, budget.full_window, slides=slides)
        recent = recent.with_anchor(anchor_of(shown, is_full=True, slides=slides))
        full = layout.lay_out(shown)
    full = full or layout.lay_out(fit(parts, layout, budget.full_window))
    if recent.num_uncached(full.ids) <= budget.uncached:
        return full, recent

    for start, anchor in sorted(found, key=lambda item: item[0]):
        window = _window_at(start, anchor, parts, layout, budget)
        if window and recent.num_uncached(window.ids) <= budget.uncached:
            break
    else:
        shown = fit(parts, layout, first_window)
        window, recent = (
            layout.lay_out(shown),
            recent.with_anchor(anchor_of(shown, is_full=False)),
        )
    return replace(window, fuller_ids=full.ids), recent


def _if_it_fits(parts: Parts, layout: Layout, num_tokens: int) -> Prompt | None:
    texts = parts.prefix, parts.suffix or "", *(snippet.text for snippet in parts.around.snippets)
    if sum(map(len, texts)) > num_tokens * MOST_CHARACTERS_PER_TOKEN:
        return None
    prompt = layout.lay_out(parts)
    return prompt if len(prompt.ids) <= num_tokens else None


def _with_short_suffix(parts: Parts, layout: Layout, num_tokens: int) -> Parts:
    if not parts.suffix or len(parts.suffix) * 4 <= num_tokens:
        return parts
    near = parts.suffix[: num_tokens * MOST_CHARACTERS_PER_TOKEN]
    return parts._replace(suffix=_start_of(near, layout, num_tokens))


@lru_cache(64)
def _start_of(suffix: str, layout: Layout, num_tokens: int) -> str:
    return keep_start(suffix, num_tokens, layout.encode_suffix).text


Found = list[tuple[int, Anchor]]  # each with its place in the client's text, the latest first


def _find(anchors: Sequence[Anchor], parts: Parts, budget: Budget) -> Found:
    prefix, found = parts.prefix, []
    earliest = max(0, len(prefix) - budget.limit * MOST_CHARACTERS_PER_TOKEN)
    for anchor in anchors:
        start = prefix.find(anchor.shown.prefix[:HEAD_LENGTH], earliest)
        # With the cursor moved up to near its start, a window shows too little.
        is_there = start >= 0 and 2 * (len(prefix) - start) >= len(anchor.shown.prefix)
        snippets = anchor.shown.around.snippets
        is_sent = budget.holds_snippets or set(snippets) <= set(parts.around.snippets)
        if is_there and is_sent and anchor.path == parts.around.path:
            found.append((start, anchor))
    return found


def _window_at(
    start: int, anchor: Anchor, parts: Parts, layout: Layout, budget: Budget
) -> Prompt | None:
    """Return the anchor's window up to the cursor, or None if that has outgrown its room."""
    shown = parts._replace(prefix=parts.prefix[start:], around=anchor.shown.around)
    return _if_it_fits(shown, layout, min(budget.limit, max(anchor.room, budget.full_window)))


def _still_window(
    found: Found, parts: Parts, layout: Layout, budget: Budget, now: float
) -> Prompt | None:
    """Return the latest full window, or None if it is time to prefetch another."""
    start, anchor = next((item for item in found if item[1].is_full), (0, None))
    if anchor is None:
        return None
    is_sliding_off = anchor.slides and not anchor.is_whole and start < len(parts.prefix) / 16
    has_gained_a_top = anchor.is_whole and start > 0
    has_old_snippets = (
        anchor.offered != hash(parts.around) and now - anchor.made_at > SNIPPET_SECONDS
    )
    if is_sliding_off or has_gained_a_top or has_old_snippets:
        return None
    return _window_at(start, anchor, parts, layout, budget)


def _slides(prefix: str, found: Found, anchors: Sequence[Anchor]) -> bool:
    """Whether the client cuts the top off its text.

    No file begins with an indent, or with what was lately one of its later lines.
    """
    return (
        prefix.lstrip("\n")[:1] in (" ", "\t")
        or any(anchor.slides for _, anchor in found)
        or any(anchor.shown.prefix.find(prefix[:HEAD_LENGTH]) > 0 for anchor in anchors)
    )


def _with_room_to_move(parts: Parts, layout: Layout, num_tokens: int, *, slides: bool) -> Parts:
    fitted = fit(parts, layout, num_tokens)
    if not slides and fitted.prefix == parts.prefix:
        return fitted
    start = fitted.prefix.rfind("\n", 0, int(len(fitted.prefix) * (1 - STILL_SHARE))) + 1
    # Half of what that frees is for other files, and half for the lines to come.
    room = int(num_tokens * (1 + STILL_SHARE) / 2) if start else num_tokens
    return fit(parts._replace(prefix=fitted.prefix[start:]), layout, room)

"""Shares the context among prefix, suffix and other files. The text nearest the cursor wins."""

from collections.abc import Callable
from typing import NamedTuple

from copilot_proxy.prompt.layout import Layout, Parts, Surroundings

SUFFIX_SHARE = 1 / 4  # of the prompt, when prefix and suffix do not both fit
NAMES_SHARE = 1 / 4  # a path that needs more is left out
# Text tokenized in one piece with its neighbour can take a token or two more than alone.
SEAM_TOKENS = 4
MOST_CHARACTERS_PER_TOKEN = 8  # spares us tokenizing what cannot fit


def fit(parts: Parts, layout: Layout, budget: int) -> Parts:
    prefix, suffix, around = parts.prefix, parts.suffix, parts.around

    def frame_size(around: Surroundings) -> int:
        is_split = parts.line_goes_last and suffix is not None
        seams = SEAM_TOKENS * (bool(around.path) + len(around.snippets) + is_split)
        return len(layout.lay_out(Parts("", suffix and "", around)).ids) + seams

    shown = around._replace(snippets=())
    if frame_size(shown) > budget * NAMES_SHARE:
        shown = shown._replace(repo="", path="")
    room = budget - frame_size(shown)

    after = keep_start(suffix or "", int(room * SUFFIX_SHARE), layout.encode_suffix)
    before = keep_end(prefix, room - len(after.ids), layout.encode)
    if before.text == prefix:
        if after.text != (suffix or ""):
            after = keep_start(suffix or "", room - len(before.ids), layout.encode_suffix)
        spare = budget - len(before.ids) - len(after.ids)
        for snippet in around.snippets:
            with_snippet = shown._replace(snippets=(*shown.snippets, snippet))
            could_fit = len(snippet.text) <= spare * MOST_CHARACTERS_PER_TOKEN
            if could_fit and frame_size(with_snippet) <= spare:
                shown = with_snippet
    return parts._replace(prefix=before.text, suffix=suffix and after.text, around=shown)


Encode = Callable[[str], list[int]]

# More than code averages, so that the first slice tokenized is nearly always the last.
CHARACTERS_PER_TOKEN = 5


class Kept(NamedTuple):
    text: str
    ids: list[int]


def keep_end(text: str, budget: int, encode: Encode) -> Kept:
    """Keep the last whole lines that fit, or else the end of the last line with text."""

    def cut(length: int) -> str:
        start = len(text) - length
        if start == 0:
            return text
        line_start = text.find("\n", start - 1) + 1
        return text[line_start:] if line_start and text[line_start:].strip() else text[start:]

    return _fit(len(text), cut, budget, encode)


def keep_start(text: str, budget: int, encode: Encode) -> Kept:
    """Keep the first whole lines that fit, or else the start of the first line with text."""

    def cut(length: int) -> str:
        lines = text[: text.rfind("\n", 0, length) + 1]
        return lines if length < len(text) and lines.strip() else text[:length]

    return _fit(len(text), cut, budget, encode)


def _fit(full_length: int, cut: Callable[[int], str], budget: int, encode: Encode) -> Kept:
    """Search for a length whose cut fits and nearly fills the budget.

    Only a few budgets' worth is ever tokenized, however long the text is.
    """
    best = Kept("", [])
    fits, overflows = 0, full_length + 1
    length = min(full_length, budget * CHARACTERS_PER_TOKEN)
    while fits < length < overflows:
        text = cut(length)
        kept = best if text == best.text else Kept(text, encode(text))
        if len(kept.ids) > budget:
            overflows = len(text)
            # Falling back by half keeps text of very uneven density from taking many rounds.
            length = max(len(text) * budget // len(kept.ids), (fits + overflows) // 2)
        else:
            best, fits = kept, length
            if len(kept.ids) >= budget * 0.97:
                break
            estimate = max(len(text) * budget // max(1, len(kept.ids)), length * 9 // 8 + 1)
            has_bound = overflows <= full_length
            length = (fits + overflows) // 2 if has_bound else min(estimate, full_length)
    return best

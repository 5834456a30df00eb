"""Marks the places in a spelled-out prompt where the file did not fit."""

from copilot_proxy.api.dialects.body import Json
from copilot_proxy.prompt.layout import Prompt


def with_gaps(runs: list[Json], prompt: Prompt) -> list[Json]:
    if prompt.shown is None:
        return runs
    text = "".join(str(run["text"]) for run in runs)
    prefix, suffix = prompt.shown.prefix, prompt.shown.suffix or ""
    # The cursor's line may stand apart from the rest, after the last marker.
    lines_above = prefix[: prefix.rfind("\n") + 1] or prefix
    above, below = prompt.num_dropped
    if above:
        runs = _insert(runs, max(text.rfind(lines_above), 0), above, "above")
    if below:
        start = text.rfind(suffix)
        runs = _insert(runs, len(text) if start < 0 else start + len(suffix), below, "below")
    return runs


def _insert(runs: list[Json], offset: int, characters: int, side: str) -> list[Json]:
    gap: Json = {"kind": "gap", "text": "", "characters": characters, "side": side}
    for index, run in enumerate(runs):
        text = str(run["text"])
        if offset < len(text):
            head = [run | {"text": text[:offset]}] if offset else []
            return [*runs[:index], *head, gap, run | {"text": text[offset:]}, *runs[index + 1 :]]
        offset -= len(text)
    return [*runs, gap]

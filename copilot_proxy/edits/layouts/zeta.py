"""Lays out the prompts of Zed's Zeta models."""

import re
from dataclasses import replace
from difflib import unified_diff
from itertools import accumulate

from copilot_proxy.edits.layouts.base import Change, Rewrite


class Zeta1:
    stop, lines_above, lines_below = "<|editable_region_end|>", 10, 10
    _START, _CURSOR = "<|editable_region_start|>\n", "<|user_cursor_is_here|>"
    _INSTRUCTION = (
        "### Instruction:\nYou are a code completion assistant and your task is to analyze user "
        "edits and then rewrite an excerpt that the user provides, suggesting the appropriate "
        "edits within the excerpt, taking into account the cursor location.\n\n"
    )

    def prompt(self, task: Rewrite) -> str:
        edits = "\n\n".join(
            f"User edited {c.path}:\n```diff\n{_hunk(c)}\n```" for c in task.changes
        )
        above = task.above or "<|start_of_file|>\n"
        return (
            f"{self._INSTRUCTION}### User Edits:\n\n{edits}\n\n### User Excerpt:\n\n"
            f"```{task.path}\n{above}{self._START}{task.marked(self._CURSOR)}{self.stop}\n"
            f"{task.below}```\n\n### Response:\n"
        )

    def read_prompt(self, prompt: str) -> Rewrite | None:
        events, _, excerpt = prompt.partition("### User Excerpt:\n\n```")
        path, _, excerpt = excerpt.partition("\n")
        above, _, excerpt = excerpt.removeprefix("<|start_of_file|>\n").partition(self._START)
        region, end, below = excerpt.partition(self.stop)
        if not (prompt.startswith("### Instruction:\n") and end and self._CURSOR in region):
            return None
        return Rewrite(
            path=path,
            above=above,
            region=region.replace(self._CURSOR, ""),
            below=below.removeprefix("\n").rpartition("```")[0],
            cursor=region.index(self._CURSOR),
            changes=_read_hunks(events, r'^User edited "?(.*?)"?:$'),
        )

    def reply(self, task: Rewrite, region: str) -> str:
        return self._START + region + self.stop

    def read_reply(self, task: Rewrite, reply: str) -> str | None:
        _, start, region = reply.partition(self._START)
        return region.replace(self._CURSOR, "") if start else None


class Zeta2:
    stop, lines_above, lines_below = ">>>>>>> UPDATED", 10, 10
    _CURSOR, _START, _END = "<|user_cursor|>", "<<<<<<< CURRENT\n", "=======\n<[fim-middle]>"

    def prompt(self, task: Rewrite) -> str:
        hunks = "".join(f"--- a/{c.path}\n+++ b/{c.path}\n{_hunk(c)}" for c in task.changes)
        below = task.below or "\n"
        return (
            f"<[fim-suffix]>{below}<[fim-prefix]><filename>edit_history\n{hunks}\n"
            f"<filename>{task.path}\n{task.above}{self._START}{task.marked(self._CURSOR)}{self._END}"
        )

    def read_prompt(self, prompt: str) -> Rewrite | None:
        below, _, files = prompt.removeprefix("<[fim-suffix]>").partition("<[fim-prefix]>")
        others, _, file = files.rpartition("<filename>")
        path, _, text = file.partition("\n")
        above, _, marked = text.partition(self._START)
        is_whole = prompt.startswith("<[fim-suffix]>") and prompt.endswith("<[fim-middle]>")
        if not (is_whole and self._CURSOR in (region := self._region_of(marked))):
            return None
        return Rewrite(
            path=path,
            above=above,
            region=region.replace(self._CURSOR, ""),
            below=below,
            cursor=region.index(self._CURSOR),
            changes=_read_hunks(others.partition("<filename>edit_history\n")[2], r"^\+\+\+ b/(.*)"),
        )

    def reply(self, task: Rewrite, region: str) -> str:
        return f"{region}{self.stop}\n"

    def read_reply(self, task: Rewrite, reply: str) -> str | None:
        is_silent = reply.strip() in ("", "NO_EDITS", "KEEP_PREVIOUS")
        return task.region if is_silent else reply.replace(self._CURSOR, "")

    def _region_of(self, marked: str) -> str:
        return marked.removesuffix(self._END)


class Zeta21(Zeta2):
    """Markers cut the region into blocks. We write it as one block, which is at most 16 lines."""

    stop, lines_above, lines_below = "<[end▁of▁sentence]>", 7, 8
    _START, _END = "<|marker_1|>", "<|marker_2|>\n<[fim-middle]>"
    _NUMBERED = re.compile(r"<\|marker_(\d{1,4})\|>")

    def read_prompt(self, prompt: str) -> Rewrite | None:
        if not (task := super().read_prompt(prompt)):
            return None
        marked = prompt.rpartition(self._START)[2].replace(self._CURSOR, "")
        blocks = self._NUMBERED.split(marked)[:-1:2]
        return replace(task, block_starts=tuple(accumulate(map(len, blocks[:-1]), initial=0)))

    def reply(self, task: Rewrite, region: str) -> str:
        if region == task.region:
            return self._START * 2
        return f"{self._START}{region}<|marker_{len(task.block_starts) + 1}|>"

    def read_reply(self, task: Rewrite, reply: str) -> str | None:
        """The reply stands for the text between its first marker and its last."""
        parts = self._NUMBERED.split(reply.replace(self._CURSOR, ""))
        numbers, places = [int(n) for n in parts[1::2]], [*task.block_starts, len(task.region)]
        if len(numbers) < 2 or not 1 <= numbers[0] <= numbers[-1] <= len(places):
            return None
        start, end = places[numbers[0] - 1], places[numbers[-1] - 1]
        return task.region[:start] + "".join(parts[2:-1:2]) + task.region[end:]

    def _region_of(self, marked: str) -> str:
        return "".join(self._NUMBERED.split(marked)[:-1:2])


def _hunk(change: Change) -> str:
    old, new = change.old.split("\n")[:-1], change.new.split("\n")[:-1]
    lines = list(unified_diff(old, new, n=len(old), lineterm=""))[3:]
    heading = f"@@ -{change.line + 1},{len(old)} +{change.line + 1},{len(new)} @@"
    return "".join(f"{line}\n" for line in (heading, *lines))


def _read_hunks(diffs: str, path_pattern: str) -> list[Change]:
    changes = []
    _, *parts = re.split(path_pattern, diffs, flags=re.M)
    for path, diff in zip(parts[::2], parts[1::2], strict=True):
        for hunk in re.split(r"^@@.*", diff, flags=re.M):
            lines = [line for line in hunk.split("\n") if line and not line.startswith("--- a/")]
            old, new = ("".join(f"{x[1:]}\n" for x in lines if x[0] in s) for s in (" -", " +"))
            changes += [Change(path, old, new)] if old != new else []
    return changes

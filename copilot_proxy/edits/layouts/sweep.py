"""Lays out the prompts of Sweep's models."""

from rapidfuzz.distance import Postfix, Prefix

from copilot_proxy.edits.layouts.base import Change, Rewrite

_SWEEP_WINDOWS = ["original", "current", "updated"]


class Sweep:
    stop, lines_above, lines_below = "<|file_sep|>", 10, 10

    def prompt(self, task: Rewrite) -> str:
        blocks = [
            *(f"{c.path}.diff\noriginal:\n{c.old}updated:\n{c.new}" for c in task.changes[-3:]),
            f"original/{task.path}\n{task.earlier_region}",
            f"current/{task.path}\n{task.region}",
            f"updated/{task.path}\n",
        ]
        return "".join(self.stop + block for block in blocks)

    def read_prompt(self, prompt: str) -> Rewrite | None:
        start, *rest = prompt.split(self.stop)
        blocks = [block.partition("\n")[::2] for block in rest]
        if start or [name.partition("/")[0] for name, _ in blocks[-3:]] != _SWEEP_WINDOWS:
            return None
        (_, earlier), (name, region) = blocks[-3:-1]
        path = name.removeprefix("current/")
        diffs = ((name, text) for name, text in blocks[:-3] if text.startswith("original:\n"))
        changes = [
            Change(
                name.removesuffix(".diff"), *text[len("original:\n") :].partition("updated:\n")[::2]
            )
            for name, text in diffs
        ]
        # It has no cursor marker. The cursor is where the latest change ends.
        num_after = Postfix.similarity(earlier, region)
        num_before = Prefix.similarity(earlier, region)
        cursor = max(len(region) - num_after, min(num_before, len(region) - 1), 0)
        return Rewrite(
            path=path,
            above="",
            region=region,
            below="",
            cursor=cursor,
            changes=changes or [Change(path, earlier, region)],
            earlier_region=earlier,
        )

    def reply(self, task: Rewrite, region: str) -> str:
        # Zed adds a line feed to the window that it sends, and compares the reply with its own.
        return "" if region == task.region else region.removesuffix("\n")

    def read_reply(self, task: Rewrite, reply: str) -> str | None:
        return reply.removesuffix("\n") + "\n" if reply.strip() else task.region


class SweepWithCursor(Sweep):
    """Sweep's 0.5B and 7B use this layout. No editor sends it."""

    lines_above, lines_below = 2, 5

    def prompt(self, task: Rewrite) -> str:
        # These numbers count from the region's start, as Sweep's own server has them.
        first = task.region.count("\n", 0, task.cursor) + 1
        window = f"{task.path}:{first}:{first + task.region.count(chr(10))}"
        blocks = [
            f"{task.path}\n{task.above}{task.earlier_region}{task.below}",
            *(
                f"{c.path}:{c.line + 1}:{c.line + c.new.count(chr(10))}\n"
                f"original:\n{c.old}updated:\n{c.new}"
                for c in task.changes
            ),
            f"original/{window}\n{task.earlier_region}",
            f"current/{window}\n{task.marked('<|cursor|>')}",
            f"updated/{window}\n",
        ]
        return "".join(self.stop + block for block in blocks)

"""Asks a model that is trained for edits to rewrite the lines around the cursor."""

import posixpath
from typing import NamedTuple

from copilot_proxy.edits.history import Edit
from copilot_proxy.edits.layouts.base import MARKER, Change, Layout, Rewrite
from copilot_proxy.edits.model import BackgroundModel
from copilot_proxy.edits.scene import Scene
from copilot_proxy.edits.tokens import differences

NUM_CHANGES = 6
CONTEXT_LINES = 15  # shown on each side of the region
SPARE_TOKENS = 128  # by which a region may grow
MAX_LINES_DELETED = 4  # more is, as a rule, a reply that ended early


class Rewritten(NamedTuple):
    region: str
    probability: float | None


async def rewrite(
    model: BackgroundModel, layout: Layout, task: Rewrite, prompt: str
) -> Rewritten | None:
    """Run a prompt. Drop a reply that is cut off or malformed, leaks a marker or deletes much."""
    tokenizer = model.model.tokenizer
    written = await model.write(
        tokenizer.encode_with_controls(prompt),
        len(tokenizer.encode(task.region)) + SPARE_TOKENS,
        lambda text: text.index(layout.stop) if layout.stop in text else None,
    )
    region = layout.read_reply(task, written.text) if written else None
    if written is None or region is None or MARKER.search(region):
        return None
    is_shrunk = task.region.count("\n") - region.count("\n") > MAX_LINES_DELETED
    return None if is_shrunk else Rewritten(region, written.probability)


async def rewrite_at_cursor(
    model: BackgroundModel, layout: Layout, scene: Scene
) -> tuple[Edit, float | None] | None:
    """Return the model's first change to the region, and the reply's probability."""
    file, cursor = scene.file(scene.request.path), scene.request.line
    start = max(cursor - layout.lines_above, 0)
    task = _task(scene, start, min(cursor + layout.lines_below + 1, len(file.lines)))
    texts = [task.above, task.region, task.below, *(c.old + c.new for c in task.changes)]
    if any(map(MARKER.search, texts)):  # the model would take the user's text for its own marker
        return None
    if not (rewritten := await rewrite(model, layout, task, layout.prompt(task))):
        return None
    old, new = (text.removesuffix("\n").split("\n") for text in (task.region, rewritten.region))
    for removed, added in differences(old, new):
        edit = Edit(file.path, start + removed.start, tuple(old[removed]), tuple(new[added]))
        return edit, rewritten.probability
    return None


def _task(scene: Scene, start: int, stop: int) -> Rewrite:
    file, cursor, latest = scene.file(scene.request.path), scene.request.line, scene.edits[0]
    lines = file.lines
    stop -= stop == len(lines) and not lines[-1] and cursor < stop - 1  # the file's last line feed
    earlier = lines[start:stop]
    if latest.path == file.path and start <= latest.line <= latest.stop <= stop:
        earlier[latest.line - start : latest.stop - start] = latest.old
    return Rewrite(
        path=posixpath.basename(file.path),  # a whole path would put the user's name in the prompt
        above=_text(lines[max(start - CONTEXT_LINES, 0) : start]),
        region=_text(lines[start:stop]),
        below=_text(lines[stop : stop + CONTEXT_LINES]),
        cursor=len(_text(lines[start : cursor + 1])) - 1,
        changes=[_change(scene, edit) for edit in reversed(scene.edits[:NUM_CHANGES])],
        earlier_region=_text(earlier),
    )


def _change(scene: Scene, edit: Edit) -> Change:
    lines, first = scene.file(edit.path).lines, max(edit.line - 1, 0)
    above, below = lines[first : edit.line], lines[edit.stop : edit.stop + 1]
    old, new = (_text([*above, *middle, *below]) for middle in (edit.old, edit.new))
    return Change(posixpath.basename(edit.path), old, new, first)


def _text(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)

"""Turns an editor's own prompt for a rewrite into a request that any model can serve."""

from copilot_proxy.edits.layouts.base import Rewrite
from copilot_proxy.edits.request import EditRequest, Offer, Snapshot

MAX_CHANGES = 8


def as_request(task: Rewrite) -> EditRequest:
    """Undo each change to get a snapshot. A change outside the excerpt gets its own file."""
    text = earlier = task.above + task.region + task.below
    texts, history = {task.path: text}, []
    for number, change in enumerate(reversed(task.changes[-MAX_CHANGES:])):
        if change.path == task.path and earlier.count(change.new) == 1:
            earlier = earlier.replace(change.new, change.old)
            history.append(Snapshot(task.path, earlier))
        else:
            path = f"{number}/{change.path}"
            texts.setdefault(path, change.new)
            history.append(Snapshot(path, change.old))
    first = task.above.count("\n")
    return EditRequest(
        path=task.path,
        line=first + task.region.count("\n", 0, task.cursor),
        texts=texts,
        history=history[::-1],
        editable=range(first, first + task.region.count("\n")),
    )


def with_offer(task: Rewrite, offer: Offer) -> str:
    """Return the region with the offer applied."""
    *above, rest = task.region.split("\n", offer.line - task.above.count("\n"))
    return "\n".join([*above, offer.new + rest.removeprefix(offer.old)])

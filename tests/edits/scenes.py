"""Requests written as diffs: `«old→new»` is what the user did, and the last one is the latest."""

import re

from copilot_proxy.edits.ranking import propose, rank
from copilot_proxy.edits.request import MIN_CONFIDENCE, EditRequest, Snapshot
from copilot_proxy.edits.scene import Scene

_EDIT = re.compile("«(.*?)→(.*?)»", re.S)


def after(marked, count=0):
    """The text once the first `count` edits are made, or all of them."""
    return _EDIT.sub(r"\1", _EDIT.sub(r"\2", marked, count=count))


def request(marked, path="a.py", **options):
    edits = list(_EDIT.finditer(marked))
    earlier = [_EDIT.sub(r"\1", marked), *(after(marked, n) for n in range(1, len(edits)))]
    line = after(marked[: edits[-1].end()]).count("\n") - edits[-1][2].endswith("\n")
    history = [Snapshot(path, text) for text in earlier]
    return EditRequest(
        path=path, line=line, texts={path: after(marked)}, history=history, **options
    )


def ranked(marked, path="a.py", project=None, **options):
    asked = request(marked, path, reaches_other_files=project is not None, **options)
    scene = Scene(asked, lambda word: {p: t for p, t in (project or {}).items() if word in t})
    return rank(propose(scene), asked.refused)


def offered(marked, path="a.py", project=None, **options):
    """The best edit, if it is likely enough to be shown."""
    found = ranked(marked, path, project, **options)
    return found[0].candidate.edit if found and found[0].chance >= MIN_CONFIDENCE else None

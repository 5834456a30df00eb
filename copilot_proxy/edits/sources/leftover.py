"""Proposes deleting the lines that still use a name from a line that the user has deleted."""

from collections.abc import Iterator
from math import log

from copilot_proxy.edits.candidate import Candidate
from copilot_proxy.edits.files import SourceFile
from copilot_proxy.edits.history import Edit
from copilot_proxy.edits.scene import Scene
from copilot_proxy.edits.tokens import names_in, similarity, whole_word
from copilot_proxy.edits.tree import ancestors, is_definition, is_prose

MAX_USES = 6
MAX_LINES = 8


def propose(scene: Scene) -> Iterator[Candidate]:
    deletions = [edit for edit in scene.edits if not edit.new]
    for cause in (edit for edit in scene.latest_edits[:2] if edit in deletions):
        file = scene.file(cause.path)
        for rank, name in enumerate(names_in(cause.old)[:12]):
            uses = list(file.find(whole_word(name)))
            if len(uses) > MAX_USES or len(name) < 4:
                continue
            nodes = [file.node_at(*use) for use in uses]
            for (line, column), node in zip(uses, nodes, strict=True):
                if stop := _statement_end(file, line):
                    yield Candidate(
                        edit=Edit(file.path, line, tuple(file.lines[line:stop]), ()),
                        source="leftover",
                        cause=cause,
                        rule=name,
                        evidence={
                            "repeats": log(sum(name in names_in(edit.old) for edit in deletions)),
                            "uses": log(len(uses)),
                            "name_length": log(len(name)),
                            "rank": log(1 + rank),
                            "undefined": not any(map(is_definition, nodes)),
                            "to_definition": is_definition(node),
                            "only_definition": is_definition(node) and len(uses) == 1,
                            "to_prose": is_prose(node),
                            "removed": log(stop - line),
                            "cause_size": log(len(cause.old)),
                            "rank_here": log(1 + len(names_in([file.line(line)[:column]]))),
                            "lines_alike": max(similarity(file.line(line), o) for o in cause.old),
                        },
                    )


def _statement_end(file: SourceFile, line: int) -> int | None:
    text = file.line(line)
    first = file.node_at(line, len(text) - len(text.lstrip()))
    ends = [
        n.end_point.row
        for n in ancestors(first)
        if first
        and n.start_point == first.start_point
        and n.type not in ("block", "statement_list")
    ]
    return max(ends) + 1 if ends and max(ends) - line < MAX_LINES else None

"""The import of a name whose last use the user has removed."""

import re
from collections.abc import Iterator

from copilot_proxy.edits.candidate import Candidate
from copilot_proxy.edits.history import Edit
from copilot_proxy.edits.scene import Scene
from copilot_proxy.edits.sources.imports import Import, imports_of
from copilot_proxy.edits.tokens import names_in, swapped_names, whole_word

_SEPARATOR = re.compile(r",\s*")


def propose(scene: Scene) -> Iterator[Candidate]:
    file = scene.file(scene.request.path)
    causes = {
        name: edit
        for edit in reversed(scene.edits)
        if edit.path == file.path
        for name in names_in(edit.old)
        if name not in names_in(edit.new)
    }
    for statement in imports_of(file) if causes else ():
        for name in filter(causes.__contains__, statement.items):
            uses = [use.start() for use in whole_word(name).finditer(file.text)]
            if all(use in range(*statement.statement.span()) for use in uses):
                yield Candidate(
                    edit=_without(statement, name),
                    source="unused-import",
                    cause=causes[name],
                    rule=name,
                    evidence={
                        "after_deletion": not causes[name].new,
                        "renamed": causes[name].is_change
                        and name in swapped_names(causes[name].old[0], causes[name].new[0]),
                    },
                )


def _without(statement: Import, name: str) -> Edit:
    items = list(statement.items.values())
    if len(items) == 1:
        return Edit(statement.file.path, statement.line, statement.lines, ())
    item, text = statement.items[name], statement.file.text
    index = items.index(item)
    if index and _SEPARATOR.fullmatch(text, items[index - 1].end(), item.start()):
        return statement.edited(items[index - 1].end(), item.end(), "")
    separator = _SEPARATOR.match(text, item.end())
    return statement.edited(item.start(), (separator or item).end(), "")

"""Proposes renaming the remaining uses of a name that the user has replaced."""

import re
from collections.abc import Iterator
from math import log

from rapidfuzz.distance import Postfix, Prefix

from copilot_proxy.edits.candidate import Candidate
from copilot_proxy.edits.files import SourceFile
from copilot_proxy.edits.history import Edit
from copilot_proxy.edits.scene import Scene
from copilot_proxy.edits.tokens import similarity, swapped_names, whole_word, with_names
from copilot_proxy.edits.tree import function_around, is_definition, is_name, is_prose

MAX_USES_READ = 30  # in a file, to see whether it defines the name
MAX_CONTEXT = 12  # characters on each side of a name

Place = tuple[int, int]  # a line and a column


def propose(scene: Scene) -> Iterator[Candidate]:
    renames = [(edit, swap) for edit in scene.edits if edit.is_change for swap in _swaps(edit)]
    for old, new in dict.fromkeys(swap for edit, swap in renames if edit in scene.latest_edits):
        made = [edit for edit, swap in renames if swap == (old, new)]
        standing = [e for e in made if whole_word(new).search(scene.file(e.path).line(e.line))]
        if standing:
            yield from _Rename(scene, old, new, standing).candidates()


def _swaps(edit: Edit) -> list[tuple[str, str]]:
    return list(swapped_names(edit.old[0], edit.new[0]).items())


class _Rename:
    def __init__(self, scene: Scene, old: str, new: str, made: list[Edit]) -> None:
        self._scene, self._old, self._new, self._made = scene, old, new, made
        self._old_pattern, self._new_pattern = whole_word(old), whole_word(new)
        self._sides = {edit: self._around(scene.file(edit.path).line(edit.line)) for edit in made}
        nodes = {e: scene.file(e.path).node_at(e.line, len(self._sides[e][0])) for e in made}
        # The definition says most about which uses are meant.
        self._cause = next((edit for edit in made if is_definition(nodes[edit])), made[0])
        self._node, self._own = nodes[self._cause], scene.file(self._cause.path)
        self._is_member = _is_member(self._sides[self._cause][0])
        self._function = function_around(self._node) or range(0)
        inside = [use for use in self._own.find(self._old_pattern) if use[0] in self._function]
        is_bound = is_definition(self._node) or _defines(self._own, inside[:MAX_USES_READ])
        self._is_local = bool(self._function) and is_bound and not self._is_member

    def candidates(self) -> Iterator[Candidate]:
        files = self._scene.files_to_edit(self._cause, "" if self._is_local else self._old)
        uses = {file: self._uses_in(file) for file in files}
        shared = self._evidence_of_rename(sum(map(len, uses.values())))
        is_whole = shared["new_in_project"] and shared["only_change"] and is_name(self._node)
        for file, places in uses.items():
            if not (lines := self._scene.nearest(file, (line for line, _ in places))):
                continue
            is_undefined = is_definition(self._node) and not any(
                self._still_defines(each, uses[each]) for each in {file, self._own} & uses.keys()
            )
            for line in lines:
                on_line = [place for place in places if place[0] == line]
                reached = [place for place in on_line if self._reaches(file, place)]
                place, text = (reached or on_line)[0], file.line(line)
                is_reached = bool(reached) and is_name(file.node_at(*place))
                yield Candidate(
                    edit=Edit(file.path, line, (text,), (self._renamed(text),)),
                    source="rename",
                    cause=self._cause,
                    rule=(self._old, self._new),
                    evidence={
                        **shared,
                        **self._evidence_of_use(file, place),
                        "uses_in_file": log(1 + len(places)),
                        "left_undefined": is_undefined and is_reached,
                        "only_renamed": is_undefined and is_reached and is_whole,
                        "new_name_spreads": is_whole and is_reached,
                        "spreads_to_file": is_whole and is_reached and file is not self._own,
                    },
                )

    def _uses_in(self, file: SourceFile) -> list[Place]:
        """A local's namesakes count only once the user has renamed it in a second function."""
        is_alone = all(e.path == self._own.path and e.line in self._function for e in self._made)
        uses = file.find(self._old_pattern)
        return [u for u in uses if not (self._is_local and is_alone) or self._reaches(file, u)]

    def _reaches(self, file: SourceFile, use: Place) -> bool:
        """Check whether a use can mean the same thing as the name that the user changed."""
        is_member = _is_member(file.line(use[0])[: use[1]])
        if self._is_local:
            return file is self._own and use[0] in self._function and not is_member
        return is_member or not (self._is_member and function_around(file.node_at(*use)))

    def _still_defines(self, file: SourceFile, uses: list[Place]) -> bool:
        return _defines(file, [use for use in uses[:MAX_USES_READ] if self._reaches(file, use)])

    def _renamed(self, line: str) -> str:
        """In `self.size = size` the two are different things, so only the like ones change."""
        uses = [use.start() for use in self._old_pattern.finditer(line)]
        like = [at for at in uses if _is_member(line[:at]) == self._is_member] or uses
        renamed = self._old_pattern.sub(lambda u: self._new if u.start() in like else u[0], line)
        if self._is_local:  # in `f(size=size)` the keyword is the other function's parameter
            return re.sub(rf"\b{self._new}(?=(?:=|: ){self._new}\b)", self._old, renamed)
        return renamed

    def _evidence_of_rename(self, num_uses: int) -> dict[str, float]:
        scene, cause = self._scene, self._cause
        files = [self._own] if self._is_local else scene.files_with(self._new)
        lines = {(file.path, line) for file in files for line, _ in file.find(self._new_pattern)}
        lines -= {(edit.path, edit.line) for edit in self._made}
        earlier = {(path, line) for path, line in lines if not scene.is_edited(path, line)}
        if self._is_local:
            earlier = {(path, line) for path, line in earlier if line in self._function}
        return {
            "repeats": log(len(self._made)),
            "uses": log(1 + num_uses),
            "name_length": log(len(self._old)),
            "names_alike": similarity(self._old.lower(), self._new.lower()),
            "new_in_file": all(path != cause.path for path, _ in earlier),
            "new_in_project": not earlier,
            "added_elsewhere": any(scene.is_edited(*line) for line in lines),
            "only_change": with_names(cause.old[0], dict(_swaps(cause))) == cause.new[0],
            "several_names": len(_swaps(cause)) > 1,
            "similar_names": similarity(self._old.lower(), self._new.lower()) >= 0.7,
            "from_member": self._is_member,
            "from_local": self._is_local,
            "from_definition": is_definition(self._node),
            "from_prose": is_prose(self._node),
            "from_keyword": not (is_name(self._node) or is_prose(self._node)),
        }

    def _evidence_of_use(self, file: SourceFile, use: Place) -> dict[str, float]:
        text, node, sides = file.line(use[0]), file.node_at(*use), self._sides.values()
        before, after = text[: use[1]].lstrip(), text[use[1] + len(self._old) :]
        alikeness = max(similarity(text, edit.old[0]) for edit in self._made)
        return {
            "same_function": file is self._own and use[0] in self._function,
            "out_of_scope": not self._reaches(file, use),
            "same_before": _share(max(Postfix.similarity(before, side) for side, _ in sides)),
            "same_after": _share(max(Prefix.similarity(after, side) for _, side in sides)),
            "lines_alike": alikeness,
            "same_line": alikeness == 1,
            "to_definition": is_definition(node),
            "to_prose": is_prose(node) and not is_prose(self._node),
            "has_new_name": bool(self._new_pattern.search(text)),
        }

    def _around(self, line: str) -> tuple[str, str]:
        before, after = self._new_pattern.split(line, maxsplit=1)
        return before, after


def _defines(file: SourceFile, uses: list[Place]) -> bool:
    return any(is_definition(file.node_at(*use)) for use in uses)


def _is_member(before: str) -> bool:
    return before.endswith((".", "->")) and not before.endswith("..")


def _share(num_characters: int) -> float:
    return min(num_characters, MAX_CONTEXT) / MAX_CONTEXT

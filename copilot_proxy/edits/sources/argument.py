"""Proposes passing a new parameter or argument at the function's other calls."""

import re
from collections.abc import Iterator
from math import log
from typing import NamedTuple

from copilot_proxy.edits.candidate import Candidate
from copilot_proxy.edits.files import SourceFile
from copilot_proxy.edits.history import Edit
from copilot_proxy.edits.scene import Scene
from copilot_proxy.edits.tokens import NAME, indent_of, names_in, whole_word
from copilot_proxy.edits.tree import ancestors, function_around, text_of
from copilot_proxy.languages.nodes import Node

MAX_FILES_PARSED = 4

_ARGUMENTS = {"arguments", "argument_list", "value_arguments"}
_PARAMETERS = {
    *("parameters", "parameter_list", "formal_parameters"),
    *("method_parameters", "function_value_parameters"),
}
_RECEIVER = re.compile(r"(?:&\s*(?:'\w+ )?)?(?:mut )?(?:self|cls|this)\b")
_OPTIONAL = re.compile(r"=(?!>)|\?:|\.\.\.|^\*")


class _Addition(NamedTuple):
    cause: Edit
    function: str
    position: int
    num_others: int
    item: Node
    is_parameter: bool


def propose(scene: Scene) -> Iterator[Candidate]:
    found = (_addition(scene.file(edit.path), edit) for edit in scene.latest_edits)
    additions = [addition for addition in found if addition]
    for function in dict.fromkeys(addition.function for addition in additions):
        made = [addition for addition in additions if addition.function == function]
        if not (made[0].is_parameter and _OPTIONAL.search(text_of(made[0].item))):
            yield from _at_calls(scene, made)


def _addition(file: SourceFile, edit: Edit) -> _Addition | None:
    """Return the parameter or argument that an edit has added, if that is all it did."""
    if len(edit.new) != 1 or len(edit.old) > 1 or file.line(edit.line) != edit.new[0]:
        return None
    old, new = "".join(edit.old), edit.new[0]
    start = next((i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), len(old))
    column = len(new) - len(new[start:].lstrip(", \t"))
    if len(new) <= len(old) or column == len(new):
        return None
    for item in ancestors(file.node_at(edit.line, column)):
        if (items := item.parent) and items.type in _ARGUMENTS | _PARAMETERS:
            break
    else:
        return None
    others, function = _items(items), _function_of(items)
    is_all = re.sub(r"[,\s]", "", new.replace(text_of(item), "", 1)) == re.sub(r"[,\s]", "", old)
    if not (function and is_all and text_of(item) in new and item in others):
        return None
    is_parameter = items.type in _PARAMETERS
    return _Addition(edit, function, others.index(item), len(others) - 1, item, is_parameter)


def _at_calls(scene: Scene, made: list[_Addition]) -> Iterator[Candidate]:
    latest = made[0]
    passed = [text_of(addition.item) for addition in made if not addition.is_parameter]
    parameter = next((text_of(each.item) for each in made if each.is_parameter), "")
    for file in scene.files_to_edit(latest.cause, latest.function)[:MAX_FILES_PARSED]:
        columns = dict(file.find(whole_word(latest.function)))
        for line in scene.nearest(file, columns):
            call = _arguments_after(file.node_at(line, columns[line]), latest.function)
            if not call or len(_items(call)) != latest.num_others:
                continue
            scope = function_around(call) or range(line + 1)
            known = set(names_in(file.lines[scope.start : line + 1]))
            # A caller that has a variable of the parameter's name nearly always passes it.
            namesake = next((name for name in names_in([parameter])[:1] if name in known), "")
            # A small model's guess at any other value was right in 4 of 27 cases.
            if not (value := passed[0] if passed else namesake):
                continue
            yield Candidate(
                edit=_with_argument(file, call, latest.position, value),
                source="argument",
                cause=latest.cause,
                rule=latest.function,
                evidence={
                    "repeats": log(1 + passed.count(value)),
                    "values_differ": len(set(passed)) > 1,
                    "from_definition": bool(parameter),
                    "namesake": value == namesake,
                    "names_known": known.issuperset(names_in([value])[:1]),
                    "keyword": "=" in value,
                    "name_length": log(len(latest.function)),
                },
            )


def _items(items: Node) -> list[Node]:
    nodes = [node for node in items.named_children if not node.is_extra]
    has_receiver = items.type in _PARAMETERS and nodes and _RECEIVER.match(text_of(nodes[0]))
    return nodes[1:] if has_receiver else nodes


def _function_of(items: Node) -> str:
    named = items.parent and items.parent.child_by_field_name("name")
    callee = named or items.prev_named_sibling
    names = NAME.findall(text_of(callee)) if callee else []
    return str(names[-1]) if names else ""


def _arguments_after(name: Node | None, function: str) -> Node | None:
    lists = (node.next_named_sibling for node in ancestors(name))
    call = next((node for node in lists if node and node.type in _ARGUMENTS), None)
    return call if call and _function_of(call) == function else None


def _with_argument(file: SourceFile, call: Node, index: int, value: str) -> Edit:
    items = _items(call)
    if not items:
        return _inserted(file, (call.start_point.row, call.start_point.column + 1), value)
    is_last = index == len(items)
    beside = items[index - is_last]
    first, last = (file.line(point.row) for point in (beside.start_point, beside.end_point))
    has_own_lines = file.column_of(beside.start_point) == len(indent_of(first))
    if has_own_lines and last[file.column_of(beside.end_point) :].strip() == ",":
        line = beside.end_point.row + 1 if is_last else beside.start_point.row
        return Edit(file.path, line, (), (f"{indent_of(first)}{value},",))
    if is_last:
        return _inserted(file, beside.end_point, f", {value}")
    return _inserted(file, beside.start_point, f"{value}, ")


def _inserted(file: SourceFile, point: tuple[int, int], text: str) -> Edit:
    line, column = file.line(point[0]), file.column_of(point)
    return Edit(file.path, point[0], (line,), (line[:column] + text + line[column:],))

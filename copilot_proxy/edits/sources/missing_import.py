"""Proposes the import that a new name needs, as the project's other files write it."""

import posixpath
import re
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from math import log
from typing import NamedTuple

from rapidfuzz.distance import Prefix

from copilot_proxy.edits.candidate import Candidate
from copilot_proxy.edits.files import SourceFile
from copilot_proxy.edits.history import Edit
from copilot_proxy.edits.scene import Scene
from copilot_proxy.edits.sources.imports import Import, imports_of
from copilot_proxy.edits.tokens import indent_of, names_in, whole_word
from copilot_proxy.edits.tree import is_definition, is_name

MAX_NAMES = 6

_IMPORTING = re.compile(r"\s*(?:import|from|use) ")


class _Wanted(NamedTuple):
    module: str
    item: str
    statement: str  # that imports this item alone
    is_listed: bool  # it may join the items of another statement for the module


def propose(scene: Scene) -> Iterator[Candidate]:
    file = scene.file(scene.request.path)
    causes = {
        name: edit
        for edit in reversed(scene.latest_edits)
        if edit.path == file.path
        for name in names_in(edit.new)
    }
    for name in islice((n for n in reversed(causes) if _is_unbound(scene, file, n)), MAX_NAMES):
        others = [other for other in scene.files_with(name) if other.grammar == file.grammar]
        imported = Counter(wanted for other in others for wanted in _imported(other, name, file))
        ways = imported or Counter(_defined(others, name, file))
        for wanted, count in ways.most_common(1):
            edit, is_joined = _placed(file, wanted)
            yield Candidate(
                edit=edit,
                source="missing-import",
                cause=causes[name],
                rule=name,
                evidence={
                    "agreement": count / ways.total(),
                    "importers": imported.total() / max(len(others) - 1, 1),
                    "joins_statement": is_joined,
                    "has_module": bool(wanted.module),
                    "is_imported": bool(imported),
                    "statements": log(1 + len(imports_of(file))),
                },
            )


def _is_unbound(scene: Scene, file: SourceFile, name: str) -> bool:
    """Check whether only the user's new lines use a name, and none of them defines it."""
    uses = list(islice(file.find(whole_word(name)), 20))
    free = [(line, at) for line, at in uses if not file.line(line)[:at].endswith((".", "::"))]
    if not free or not all(scene.is_edited(file.path, line) for line, _ in free):
        return False
    nodes = [file.node_at(*use) for use in free]
    is_imported = any(_IMPORTING.match(file.line(line)) for line, _ in uses) or any(
        name in statement.items for statement in imports_of(file)
    )
    return any(map(is_name, nodes)) and not is_imported and not any(map(is_definition, nodes))


def _imported(other: SourceFile, name: str, file: SourceFile) -> Iterator[_Wanted]:
    for statement in imports_of(other):
        if item := statement.items.get(name):
            match, module = statement.statement, _seen_from(file, statement)
            if module is None or other is file:
                continue
            before = other.text[match.start("items") : item.start()]
            is_braced = "{" in before and file.grammar != "rust"
            alone = f"{{ {item[0]} }}" if is_braced else item[0]
            text = match[0].replace(match["items"], alone, 1) if "," in match["items"] else match[0]
            text = re.sub(r"\s*\n\s*", " ", text)
            text = text.replace(statement.module, module, 1)
            is_listed = is_braced or (bool(module) and file.grammar in ("python", "rust"))
            yield _Wanted(module, item[0], text, is_listed)


def _seen_from(file: SourceFile, statement: Import) -> str | None:
    """Spell a statement's module as `file` must, or return None if that is not known."""
    module = statement.module
    here, there = posixpath.dirname(file.path), posixpath.dirname(statement.file.path)
    if here == there or not module.startswith((".", "super", "self")):
        return module
    return _relative(posixpath.join(there, module), here) if "/" in module else None


def _defined(others: list[SourceFile], name: str, file: SourceFile) -> Iterator[_Wanted]:
    """Work out the import of a name that no file imports yet from where it is defined."""
    if file.grammar == "python" and name in sys.stdlib_module_names and f"{name}." in file.text:
        yield _Wanted("", name, f"import {name}", False)
        return
    for other in (other for other in others if other is not file):
        stem = posixpath.splitext(other.path)[0]
        if re.search(rf"^export (?:[a-z]+ ){{1,2}}(?<!default ){name}\b", other.text, re.M):
            module = _relative(stem, posixpath.dirname(file.path))
            quote, end = re.findall(r"""from (["']).*\1(;?)$|\Z""", file.text, re.M)[0]
            quoted = module.join([quote or '"'] * 2)
            yield _Wanted(module, name, f"import {{ {name} }} from {quoted}{end}", True)
        elif file.grammar == "python" and re.search(
            rf"^(?:(?:async )?def |class |(?={name}(?::| =))){name}\b", other.text, re.M
        ):
            # Where the package begins is known only from a statement that names the module.
            known = (s.module for s in imports_of(file) if s.module.strip("."))
            dotted = f".{stem.replace('/', '.')}"
            for module in islice((m for m in known if dotted.endswith(f".{m.lstrip('.')}")), 1):
                yield _Wanted(module, name, f"from {module} import {name}", True)


def _relative(path: str, folder: str) -> str:
    relative = posixpath.relpath(path, folder or ".")
    return relative if relative.startswith(".") else f"./{relative}"


def _placed(file: SourceFile, wanted: _Wanted) -> tuple[Edit, bool]:
    """Add the import in sorted order, and say whether it joins an existing statement."""
    statements = imports_of(file)
    modules = [statement.module for statement in statements]
    # A file that has several statements for one module keeps one name to a line.
    for statement in statements if modules.count(wanted.module) == 1 else ():
        has_list = file.grammar == "python" or statement.statement["items"].endswith("}")
        is_same_module = statement.module == wanted.module
        if wanted.is_listed and has_list and is_same_module and statement.items:
            return _joined(statement, wanted.item), True
    if not statements:
        return Edit(file.path, _first_free_line(file), (), (wanted.statement,)), False
    text = wanted.statement
    if file.grammar == "go":
        text = text.removeprefix("import ").strip()
        text = f"\t{text}" if indent_of(statements[0].lines[0]) else f"import {text}"
    # Imports are sorted within groups, and those of one group begin alike.
    kinship = {s: _kinship(file, s, wanted) for s in statements}
    group = [s for s in statements if kinship[s] == max(kinship.values())]
    key = wanted.module + wanted.item
    later = next((s for s in group if s.module + s.statement["items"] > key), None)
    line = later.line if later else group[-1].line + len(group[-1].lines)
    return Edit(file.path, line, (), (text,)), False


def _kinship(file: SourceFile, statement: Import, wanted: _Wanted) -> tuple[bool, int]:
    parts = [re.findall(r"^\.|\w+", module) for module in (statement.module, wanted.module)]
    if file.grammar == "go":
        return ("." in statement.module) == ("." in wanted.module), 0
    return bool(statement.module) == bool(wanted.module), Prefix.similarity(*parts)


def _joined(statement: Import, item: str) -> Edit:
    items, text = list(statement.items.values()), statement.file.text
    is_one_to_a_line = len(statement.lines) > len(items)
    line_start = text.rfind("\n", 0, items[-1].start())
    separator = "," + (text[line_start : items[-1].start()] if is_one_to_a_line else " ")
    later = next((other for other in items if other[0] > item), None)
    if later:
        return statement.edited(later.start(), later.start(), item + separator)
    return statement.edited(items[-1].end(), items[-1].end(), separator + item)


def _first_free_line(file: SourceFile) -> int:
    """Find the line below a file's opening comments, docstring and package clause."""
    heading = re.match(
        r'''(?:\s*(?:#.*|//.*|/\*[\s\S]*?\*/|"""[\s\S]*?"""|package .*)\n)*\n?''', file.text
    )
    return heading[0].count("\n") if heading else 0

"""Proposes reindenting the statement under a block that the user has opened or removed."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise, takewhile
from math import log

from copilot_proxy.edits.candidate import Candidate
from copilot_proxy.edits.files import SourceFile
from copilot_proxy.edits.history import Edit
from copilot_proxy.edits.scene import Scene
from copilot_proxy.edits.tokens import bracket_depth, indent_of, names_in, similarity
from copilot_proxy.languages.lexer import nesting_after
from copilot_proxy.languages.syntax import find_syntax

MAX_LINES = 40  # in a statement
REACH = 100  # lines above in which an open bracket is looked for

_OPENERS, _CLOSERS = (":", "{", "(", "["), ("}", ")", "]")
_CONTINUATIONS = (*_CLOSERS, "else", "elif ", "except", "finally")
_EXIT = re.compile(r"\s*(?:return|break|continue|raise|throw)\b")
_ASSIGNED = re.compile(r"\b(\w+)(?=(?:, \w+)* :?= )")


def propose(scene: Scene) -> Iterator[Candidate]:
    file, cursor = scene.file(scene.request.path), scene.request.line
    own = [edit for edit in scene.edits if edit.path == file.path]
    cause = next((edit for edit in own if edit.line <= cursor <= edit.stop), None)
    if cause is None:
        return
    start = next((n for n in range(cause.stop, len(file.lines)) if file.line(n).strip()), None)
    above = next((line for line in reversed(file.lines[: cause.stop]) if line.strip()), "")
    if start is None or len(old := _statement(file, start)) > MAX_LINES:
        return
    now, is_closer = indent_of(old[0]), old[0].lstrip().startswith(_CLOSERS)
    is_under_opener = above.rstrip().endswith(_OPENERS)
    shift = len(indent_of(cause.new[0])) - len(indent_of(cause.old[0])) if cause.is_change else 0
    by_brackets = _indent_by_brackets(file, start, is_closer)
    if shift:
        wanted = now + indent_of(cause.new[0])[-shift:] if shift > 0 else now[:shift]
    elif is_under_opener and not is_closer:
        wanted = indent_of(above) + _one_level(file, above + now)
    elif is_closer and by_brackets is not None:
        wanted = by_brackets
    else:
        wanted = min(now, indent_of(above), key=len)
    nearby = [edit for edit in own if abs(edit.line - start) < MAX_LINES]
    opened = sum(_num_opened(edit.new) - _num_opened(edit.old) for edit in nearby)
    is_deeper = len(wanted) > len(now)
    block = _block_above(file, start, len(wanted))
    words = set(names_in(old))
    new = tuple(wanted + line.removeprefix(now) if line.strip() else line for line in old)
    yield Candidate(
        edit=Edit(file.path, start, old, new),
        source="indentation",
        cause=cause,
        rule=len(wanted) - len(now),
        evidence={
            "opens_block": is_under_opener and is_deeper and len(now) == len(indent_of(above)),
            "goes_on": bool(shift),
            "deeper": is_deeper,
            "after_gap": start > cause.stop,
            "after_deletion": not cause.new,
            "closer": is_closer,
            "brackets_agree": wanted == by_brackets,
            "brackets_object": now == by_brackets,
            "shallower": len(now) < len(indent_of(above)) - shift,
            "sticks_out": len(now) > len(indent_of(above)) and not is_under_opener,
            "nested": is_deeper and len(now) > len(indent_of(above)) - shift,
            "unbalanced": opened != 0 and (opened > 0) == is_deeper,
            "lines": log(len(old)),
            "cause_only_indents": bool(shift) and cause.old[0].strip() == cause.new[0].strip(),
            "in_list": above.endswith(",") or "".join(block[-1:]).endswith(("(", "[")),
            "in_brackets_of_list": "".join(block[-1:]).endswith(("(", "[")) and not is_closer,
            "first_in_block": is_deeper and len(block) == 1,
            "long_block": is_deeper * log(1 + len(block)),
            "after_exit": is_deeper and bool(_EXIT.match(above)),
            "is_exit": is_deeper and bool(_EXIT.match(old[0])),
            "last_in_block": len(indent_of(_next_line(file, start + len(old)))) < len(now),
            "uses_opener": is_deeper and bool(words & set(names_in(block[-1:])[1:])),
            "uses_assigned": is_deeper and bool(words & set(_ASSIGNED.findall("\n".join(block)))),
            "like_above": similarity(above, old[0]),
            "repeats_above": any(similarity(old[0], line) > 0.7 for line in cause.new),
            "comment": old[0].lstrip().startswith(("#", "//", "/*")),
        },
    )


def _statement(file: SourceFile, start: int) -> tuple[str, ...]:
    """Return a line with the deeper ones under it, and those that close or continue it."""
    depth = len(indent_of(file.line(start)))

    def belongs(line: str) -> bool:
        own = len(indent_of(line))
        goes_on = own == depth and line.lstrip().startswith(_CONTINUATIONS)
        return own > depth or goes_on or not line.strip()

    below = file.lines[start + 1 : start + 2 * MAX_LINES]
    lines = [file.line(start), *takewhile(belongs, below)]
    while not lines[-1].strip():
        lines.pop()
    return tuple(lines)


def _block_above(file: SourceFile, line: int, depth: int) -> list[str]:
    """Collect lines upwards, up to the first whose indent is less than `depth`."""
    lines = []
    for text in filter(str.strip, reversed(file.lines[max(line - REACH, 0) : line])):
        lines.append(text)
        if len(indent_of(text)) < depth:
            break
    return lines


def _next_line(file: SourceFile, start: int) -> str:
    return next(filter(str.strip, file.lines[start : start + REACH]), "")


def _indent_by_brackets(file: SourceFile, line: int, is_closer: bool) -> str | None:
    """Return the indent that the innermost open bracket calls for, if there is one."""
    text = "\n".join(file.lines[max(line - REACH, 0) : line]) + "\n"
    opened = nesting_after(text, find_syntax(file.grammar or "", file.path, text)).opened
    if not opened or opened[-1].kind != "open":
        return None
    outer = indent_of(text[text.rfind("\n", 0, opened[-1].start) + 1 :])
    return outer if is_closer else outer + _one_level(file, outer + file.line(line))


def _one_level(file: SourceFile, nearby: str) -> str:
    steps = (
        indent_of(inner)[len(indent_of(outer)) :]
        for outer, inner in pairwise(file.lines)
        if outer.endswith((":", "{")) and inner.strip()
    )
    return "\t" if "\t" in nearby else next(filter(None, steps), "    ")


def _num_opened(lines: Iterable[str]) -> int:
    return sum(bracket_depth(line) + line.endswith(":") for line in lines)

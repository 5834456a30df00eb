"""Proposes the user's change to one line on the lines that are like it."""

import re
from collections.abc import Iterator, Sequence
from math import log
from typing import NamedTuple

from rapidfuzz.distance import Postfix, Prefix

from copilot_proxy.edits.candidate import Candidate
from copilot_proxy.edits.files import SourceFile
from copilot_proxy.edits.history import Edit
from copilot_proxy.edits.scene import Scene
from copilot_proxy.edits.tokens import (
    NAME,
    bracket_depth,
    differences,
    indent_of,
    names_in,
    similarity,
    swapped_names,
    tokenize,
    with_names,
)

MIN_SIMILARITY = 0.5
MIN_MATCHED = 3  # characters: those removed, and those that agree on both sides
TELLING_LENGTH = 5  # removed text of this length is looked for without its neighbours
_EDGE = "\n"  # stands for a line's start and its end


class _Change(NamedTuple):
    before: list[str]
    removed: list[str]
    inserted: list[str]
    after: list[str]


class _Match(NamedTuple):
    num_before: int  # characters that agree with the change's own line
    num_after: int
    start: int


def propose(scene: Scene) -> Iterator[Candidate]:
    rules = {edit: _rule(edit) for edit in scene.edits if edit.is_change}
    causes = {rules[edit]: edit for edit in reversed(scene.latest_edits) if rules.get(edit)}
    for rule, cause in causes.items():
        old, new = cause.old[0], cause.new[0]
        if len(rule) == 1 and swapped_names(old, new):
            continue  # a rename
        repeats = sum(not set(rule).isdisjoint(other) for other in rules.values())
        for file in scene.files_to_edit(cause, _telling_name(cause)):
            for line in _places(scene, file, cause):
                if not (found := _transfer(old, new, file.line(line))):
                    continue
                text, evidence = found
                own = scene.file(cause.path)
                yield Candidate(
                    edit=Edit(file.path, line, (file.line(line),), (text,)),
                    source="similar-line",
                    cause=cause,
                    rule=rule,
                    evidence={
                        **evidence,
                        "repeats": log(repeats),
                        "changes": log(len(rule)),
                        "above_alike": similarity(own.line(cause.line - 1), file.line(line - 1)),
                        "below_alike": similarity(own.line(cause.line + 1), file.line(line + 1)),
                    },
                )


def _changes(old: str, new: str) -> list[_Change]:
    """Diff two lines, merging differences that only a space or a mark keeps apart."""
    before, after = _tokens(old), _tokens(new)
    spans: list[tuple[slice, slice]] = []
    for removed, inserted in differences(before, after):
        if (
            spans
            and not names_in(gap := before[spans[-1][0].stop : removed.start])
            and len(gap) < 3
        ):
            first_removed, first_inserted = spans.pop()
            removed = slice(first_removed.start, removed.stop)
            inserted = slice(first_inserted.start, inserted.stop)
        spans.append((removed, inserted))
    return [_Change(before[: a.start], before[a], after[b], before[a.stop :]) for a, b in spans]


def _rule(edit: Edit) -> tuple[tuple[str, str], ...]:
    changes = _changes(edit.old[0], edit.new[0])
    return tuple(("".join(change.removed), "".join(change.inserted)) for change in changes)


def _telling_name(edit: Edit) -> str:
    """Choose a name that a similar line in another file is likely to hold."""
    removed = names_in(text for text, _ in _rule(edit))
    return max(removed or names_in(edit.old), key=len, default="")


def _places(scene: Scene, file: SourceFile, cause: Edit) -> list[int]:
    anchors: list[str] = []
    for before, removed, _, after in _changes(cause.old[0], cause.new[0]):
        is_telling = len("".join(removed)) >= TELLING_LENGTH
        sides = [before[-2:] + removed + after[:1], before[-1:] + removed + after[:2]]
        texts = ["".join(tokens).strip() for tokens in ([removed] if is_telling else sides)]
        anchors += (re.escape(text) for text in texts if len(text) >= MIN_MATCHED)
    holding = (line for line, _ in file.find(re.compile("|".join(anchors) or "(?!)")))
    alike = file.lines_like(cause.old[0], MIN_SIMILARITY)
    same = [line for line in alike if file.line(line).strip() == cause.old[0].strip()]
    groups = (
        scene.nearest(file, (line for line in lines if not scene.is_edited(file.path, line)))
        for lines in (same, alike, holding)
    )
    return list(dict.fromkeys(line for group in groups for line in group))


def _transfer(old: str, new: str, line: str) -> tuple[str, dict[str, float]] | None:
    """Apply to `line` those changes from `old` to `new` that fit it, and say how well they do."""
    alikeness = similarity(old, line)
    # `a.x = a.y` is to `a.x = f(a)` as `b.x = b.y` is to `b.x = f(b)`.
    swaps = swapped_names(old, line) if alikeness >= MIN_SIMILARITY else {}
    swaps = {name: swaps[name] for name in names_in([new]) if name in swaps}
    changes = _changes(with_names(old, swaps), with_names(new, swaps))
    tokens = _tokens(line)
    made, limit = [], len(tokens)
    for change in reversed(changes):
        if match := _best_match(change, tokens, limit):
            tokens[match.start : match.start + len(change.removed)] = change.inserted
            made.append((change, match))
            limit = match.start
    text = indent_of(line) + "".join(tokens[1:-1])
    opened = bracket_depth(new) - bracket_depth(old)
    if not made or bracket_depth(text) - bracket_depth(line) != opened:
        return None
    removed = "".join(token for change, _ in made for token in change.removed)
    inserted = "".join(token for change, _ in made for token in change.inserted)
    return text, {
        "lines_alike": alikeness,
        "same_line": alikeness == 1,
        "same_shape": NAME.sub("x", old.strip()) == NAME.sub("x", line.strip()),
        "nearer_to_new": similarity(new, line) > alikeness,
        "whole_change": len(made) == len(changes),
        "swapped_names": log(1 + len(swaps)),
        "same_before": log(1 + min(match.num_before for _, match in made)),
        "same_after": log(1 + min(match.num_after for _, match in made)),
        "removed": log(1 + len(removed)),
        "inserted": log(1 + len(inserted)),
        "only_inserts": not removed,
        "only_deletes": not inserted,
        "new_names": log(1 + len(set(names_in([new])) - set(names_in([old])))),
    }


def _best_match(change: _Change, tokens: list[str], limit: int) -> _Match | None:
    size, matches = len(change.removed), []
    for start in range(1, min(limit, len(tokens) - 1) - size + 1):
        if tokens[start : start + size] != change.removed:
            continue
        num_before = Postfix.similarity(change.before, tokens[:start])
        num_after = Prefix.similarity(change.after, tokens[start + size :])
        if size or (num_before and num_after):
            before = tokens[start - num_before : start]
            matches.append(_Match(_length(before), _length(change.after[:num_after]), start))
    best = max(matches, key=lambda match: match.num_before + match.num_after, default=None)
    if not best or best.num_before + best.num_after + _length(change.removed) < MIN_MATCHED:
        return None
    inserted = "".join(change.inserted)
    is_made = len(change.inserted) > size and len(inserted) > 2 and inserted in "".join(tokens)
    return None if is_made else best


def _tokens(line: str) -> list[str]:
    return [_EDGE, *tokenize(line.lstrip()), _EDGE]


def _length(tokens: Sequence[str]) -> int:
    return sum(map(len, tokens))

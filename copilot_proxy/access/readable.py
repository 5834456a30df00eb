"""Decides whether a file may be read, for the index, the language server and the next edit.

`why_left_out` judges one file. The index judges whole trees by the same steps: `Scope` and `judge`.
"""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from copilot_proxy.access.git import Repository, is_repository
from copilot_proxy.access.ignore_files import Rule, UnusableRules, last_match, read_rules
from copilot_proxy.access.secret_files import is_named_for_secrets, is_secret_file

OUR_IGNORE_FILE = ".copilot-proxy-ignore"
RULE_FILES = ".gitignore", OUR_IGNORE_FILE

BY_US = f"ignored by {OUR_IGNORE_FILE}"
BY_GIT = "ignored by git"
SECRET = "named like a file of secrets"

_OTHERS_CODE = frozenset({"node_modules", "site-packages", "__pycache__"})
_ORDINARY_HIDDEN = re.compile(r"\.(github|gitlab(-ci\.yml)?|circleci|\w+rc\.[cm]?[jt]s(on)?)")
_WILDCARD = re.compile(r"[*?\[]")


def why_private(file: Path) -> str | None:
    """Say why none of a file may be sent, even while it is edited. This does not ask git."""
    try:
        rules = _our_rules_above(file)
    except UnusableRules as error:
        return str(error)
    rule = last_match(rules, file, False)
    if (rule and rule.ignores) or _is_in_ignored_folder(rules, file):
        return BY_US
    return SECRET if is_secret_file(str(file)) and not _is_literal(rule) else None


def why_left_out(file: Path, root: Path) -> str | None:
    """Say why a file may not be used to help with another. None means that it may be read.

    `root` is its project's folder. A file that lies outside it is judged by its whole path.
    """
    file, root = file.resolve(), root.resolve()
    root = root if root in file.parents else Path(file.anchor)
    try:
        scope = Scope.of_root(root)
        for name in file.parent.relative_to(root).parts:
            [verdict] = judge([entry := Entry(scope, scope.folder / name, True)])
            if not (inner := scope.enter(entry.path, verdict)):
                return verdict.reason
            scope = inner
    except UnusableRules as error:
        return str(error)
    return judge([Entry(scope, file, False)])[0].reason


class Verdict(NamedTuple):
    reason: str | None  # why the path is left out
    is_asked_for: bool = False  # by a "!" rule in our ignore file
    overrules_git: bool = False


_READABLE = Verdict(None)


@dataclass(frozen=True, slots=True)
class Scope:
    """The rules that hold in one folder. Making one raises UnusableRules."""

    root: Path
    folder: Path
    our_rules: tuple[Rule, ...]
    git_rules: tuple[Rule, ...] = ()  # matched only where git does not answer
    repository: Repository | None = None
    verdict: Verdict = _READABLE  # on the folder itself

    @classmethod
    def of_root(cls, root: Path) -> "Scope":
        top = next(filter(is_repository, [root, *root.parents]), root)
        # The global ignore file also holds in a folder that is no repository.
        is_plain = not is_repository(top)
        everywhere = read_rules(Repository(top).exclude_files[0], top) if is_plain else ()
        scope, reason = cls(root, top, _our_rules_above(top), everywhere)._at(top), None
        for name in root.relative_to(top).parts:
            entry = Entry(scope, scope.folder / name, True)
            reason = BY_GIT if _ignored_by_git([entry]) else reason
            scope = scope._at(entry.path)
        is_ours = _is_in_ignored_folder(scope.our_rules, root / "file")
        return replace(scope, verdict=Verdict(BY_US if is_ours else reason))

    def enter(self, folder: Path, verdict: Verdict) -> "Scope | None":
        """Return the scope of a subfolder, or None if nothing in it can be read."""
        paths = (r.base + r.pattern.lstrip("/") for r in self.our_rules if not r.ignores)
        holds_wanted = any(path.startswith(f"{folder.as_posix()}/") for path in paths)
        if verdict.reason == BY_US or (verdict.reason and not holds_wanted):
            return None
        return replace(self._at(folder), verdict=verdict)

    def _at(self, folder: Path) -> "Scope":
        repository, rules = self.repository, self.git_rules
        if is_repository(folder):
            repository = Repository(folder)
            rules = tuple(r for file in repository.exclude_files for r in read_rules(file, folder))
        rules += read_rules(folder / ".gitignore", folder)
        ours = self.our_rules + read_rules(folder / OUR_IGNORE_FILE, folder)
        return Scope(self.root, folder, ours, rules, repository)


class Entry(NamedTuple):
    scope: Scope  # of the folder that holds it
    path: Path
    is_folder: bool


def judge(entries: Sequence[Entry]) -> list[Verdict]:
    """Judge many paths with one call to git for each repository."""
    ignored = _ignored_by_git(entries)
    return [_judge(entry, entry.path in ignored) for entry in entries]


def _judge(entry: Entry, is_ignored_by_git: bool) -> Verdict:
    scope, path, is_folder = entry
    rule = last_match(scope.our_rules, path, is_folder)
    if (rule and rule.ignores) or scope.verdict.reason == BY_US:
        return Verdict(BY_US)
    is_secret = is_secret_file(str(path)) and not is_folder
    # The wildcards of an allow-list (`*`, `!*/`, `!*.py`) must not let in node_modules or a key.
    if _is_literal(rule) or (rule and not (is_folder or is_secret)):
        return Verdict(None, is_asked_for=True, overrules_git=is_ignored_by_git)
    if is_ignored_by_git and not scope.verdict.overrules_git:
        return Verdict(BY_GIT)
    reason = SECRET if is_secret or is_named_for_secrets(path.name) else _why_not_source(entry)
    return Verdict(scope.verdict.reason or reason, overrules_git=scope.verdict.overrules_git)


def _why_not_source(entry: Entry) -> str | None:
    scope, path, is_folder = entry
    is_hidden = path.name.startswith(".") and not _ORDINARY_HIDDEN.fullmatch(path.name)
    if is_hidden and not (scope.repository and path in scope.repository.tracked):
        return "hidden and not tracked by git"
    if is_folder and (path.name in _OTHERS_CODE or os.access(path / "pyvenv.cfg", os.F_OK)):
        return "installed packages or caches"
    if is_folder and is_repository(path):
        shared = Repository(path).common_folder
        main = shared.parent if shared.name == ".git" else None
        is_ours = scope.repository and shared == scope.repository.common_folder
        if main and main != path and (is_ours or main.is_relative_to(scope.root)):
            return "a second work tree"
    return None


def _ignored_by_git(entries: Sequence[Entry]) -> set[Path]:
    groups: dict[Repository | None, list[Entry]] = defaultdict(list)
    for entry in entries:
        groups[entry.scope.repository].append(entry)
    ignored: set[Path] = set()
    for repository, group in groups.items():
        if repository and (found := repository.ignored([e.path for e in group])) is not None:
            ignored |= found and found - repository.tracked
        else:
            rules = ((e.path, last_match(e.scope.git_rules, e.path, e.is_folder)) for e in group)
            ignored |= {path for path, rule in rules if rule and rule.ignores}
    return ignored


def _our_rules_above(path: Path) -> tuple[Rule, ...]:
    return tuple(
        r for top in reversed(path.parents) for r in read_rules(top / OUR_IGNORE_FILE, top)
    )


def _is_in_ignored_folder(rules: Sequence[Rule], path: Path) -> bool:
    matches = (last_match(rules, folder, True) for folder in path.parents)
    return any(rule and rule.ignores for rule in matches)


def _is_literal(rule: Rule | None) -> bool:
    return rule is not None and not _WILDCARD.search(rule.pattern.rpartition("/")[2])

"""A repository's small commits, and a scratch work tree for their parents."""

import os
import random
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath

from copilot_proxy.clients.bench.commits.diff import edits_between
from copilot_proxy.clients.evaluation.parsing import LANGUAGES
from copilot_proxy.errors import SetupError

MAX_LINES, MAX_FILES = 40, 5  # lines added and removed, in so many source files
_MODIFIED_FILE = ":100644 100644 ", ":100755 100755 "


@dataclass(frozen=True, slots=True)
class Commit:
    """Holds the changed source files by path. Every line of them ends in a line feed."""

    sha: str
    before: Mapping[str, str]
    after: Mapping[str, str]

    @property
    def keys_by_hand(self) -> int:
        each = (edits_between(text, self.after[path]) for path, text in self.before.items())
        return sum(edit.keys_by_hand for edits in each for edit in edits)


def choose_commits(
    repository: Path, count: int, *, seed: int, since: str | None, max_keys: int | None
) -> list[Commit]:
    """Draw up to `count` small commits, and return them with the oldest first."""
    period = [f"--since={since}"] if since else []
    listing = _git(repository, "rev-list", "--min-parents=1", "--max-parents=1", *period, "HEAD")
    shas = listing.decode().split()[::-1]
    small = filter(
        None, (_read(repository, s) for s in random.Random(seed).sample(shas, len(shas)))
    )
    commits = list(islice((c for c in small if not max_keys or c.keys_by_hand <= max_keys), count))
    if not commits:
        raise SetupError(
            f"{repository} has no commit that changes at most {MAX_LINES} lines in at most "
            f"{MAX_FILES} existing source files."
        )
    return sorted(commits, key=lambda commit: shas.index(commit.sha))


class WorkTree:
    """A clone that borrows the repository's objects, so that nothing is written to the original."""

    def __init__(self, repository: Path, folder: Path) -> None:
        self.folder = folder
        common = _git(repository, "rev-parse", "--git-common-dir")
        source = (repository / os.fsdecode(common.strip())).resolve()
        _git(repository, "clone", "--quiet", "--shared", "--no-checkout", str(source), str(folder))

    def check_out_parent(self, commit: Commit) -> None:
        # The user's configuration may name filters, such as LFS, that download files.
        plain = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        _git(self.folder, "read-tree", "--reset", "-u", f"{commit.sha}^", **plain)


def _read(repository: Path, sha: str) -> Commit | None:
    """Read a commit if it is small and changes only existing source files, ignoring others."""
    changed = list(_changed_sources(repository, sha))
    is_small = 0 < len(changed) <= MAX_FILES and sum(size for *_, size in changed) <= MAX_LINES
    if not (is_small and all(modes.startswith(_MODIFIED_FILE) for _, modes, _ in changed)):
        return None
    try:
        before, after = (
            {path: _text(repository, f"{revision}:{path}") for path, *_ in changed}
            for revision in (f"{sha}^", sha)
        )
    except UnicodeDecodeError:
        return None
    return Commit(sha, before, after) if before != after else None


def _changed_sources(repository: Path, sha: str) -> Iterator[tuple[str, str, int]]:
    """Yield each changed source file's path, its modes and its number of changed lines."""
    listing = _git(repository, "diff-tree", "-r", "-z", "--no-commit-id", "--raw", "--numstat", sha)
    fields = os.fsdecode(listing).split("\0")[:-1]
    count = len(fields) // 3  # two fields for each file's modes and path, then one for its lines
    for modes, numbers in zip(fields[: 2 * count : 2], fields[2 * count :], strict=True):
        added, removed, path = numbers.split("\t", 2)
        if PurePosixPath(path).suffix in LANGUAGES and added.isdigit():
            yield path, modes, int(added) + int(removed)


def _text(repository: Path, name: str) -> str:
    text = _git(repository, "cat-file", "blob", name).decode("utf-8-sig")
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n") + "\n"


def _git(folder: Path, *arguments: str, **settings: str) -> bytes:
    # Inside a hook, these variables would point every command at the user's own index.
    ours = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")
    environment = {name: value for name, value in os.environ.items() if name not in ours}
    try:
        command = ["git", "-C", str(folder), *arguments]
        result = subprocess.run(command, capture_output=True, env=environment | settings)
    except FileNotFoundError:
        raise SetupError("--commits needs git, which is not installed.") from None
    if result.returncode:
        raise SetupError(f"git failed in {folder}: {os.fsdecode(result.stderr).strip()}")
    return result.stdout

"""Asks git what it ignores and tracks, and lets it run no command that a repository configures."""

import os
import subprocess
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

TIMEOUT_SECONDS = 20
# Our two subcommands start a program only as a file monitor, or to fetch a partial clone's object.
_GIT = "git", "-c", "core.fsmonitor=", "--work-tree=."
_NO_FETCH = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}


def is_repository(folder: Path) -> bool:
    dot_git = folder / ".git"
    return os.access(dot_git / "HEAD", os.F_OK) or _is_file(dot_git)


class Repository:
    """A work tree. Git may not answer for it: it may be missing, or distrust the folder's owner."""

    def __init__(self, top: Path) -> None:
        self.top = top

    @cached_property
    def common_folder(self) -> Path:
        """The .git folder, which all work trees of a repository share."""
        own = self.top / _first_line(self.top / ".git", ".git").removeprefix("gitdir: ")
        return (own / _first_line(own / "commondir", ".")).resolve()

    @cached_property
    def exclude_files(self) -> list[Path]:
        """The user's global ignore file, and then the repository's private one."""
        config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        named = self._ask("config", "-z", "--path", "core.excludesFile")
        return [
            self.top / named[0] if named else config / "git/ignore",
            self.common_folder / "info/exclude",
        ]

    @cached_property
    def tracked(self) -> frozenset[Path]:
        """The ignored or hidden files that git tracks all the same, and their folders."""
        ignored = self._ask("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
        hidden = self._ask("ls-files", "-z", "--cached", "--", ".*", "*/.*")
        files = [self.top / name for name in (ignored or []) + (hidden or [])]
        return frozenset(path for file in files for path in (file, *file.parents))

    def ignored(self, paths: Collection[Path]) -> set[Path] | None:
        """Return the paths that an ignore rule covers, or None if git does not answer."""
        start = len(self.top.as_posix().rstrip("/"))
        # The leading "./" keeps a name that begins with a colon from being read as a pathspec.
        names = {f".{path.as_posix()[start:]}": path for path in paths}
        found = self._ask("check-ignore", "-z", "--stdin", "--no-index", stdin=names)
        return None if found is None else {names[name] for name in found}

    def _ask(self, *words: str, stdin: Collection[str] = ()) -> list[str] | None:
        # A variable such as GIT_DIR, inherited from a hook, would name another repository.
        env = {k: v for k, v in os.environ.items() if k[:4] != "GIT_" or "_CONFIG_" in k}
        try:
            done = subprocess.run(
                [*_GIT, "-C", self.top, *words],
                input=os.fsencode("".join(f"{name}\0" for name in stdin)),
                capture_output=True,
                env=env | _NO_FETCH,
                timeout=TIMEOUT_SECONDS,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except (OSError, subprocess.TimeoutExpired):
            return None
        # A status of 1 means that nothing was found.
        return os.fsdecode(done.stdout).split("\0")[:-1] if done.returncode in (0, 1) else None


def _is_file(path: Path) -> bool:
    return os.access(path, os.R_OK) and path.is_file()


def _first_line(file: Path, default: str) -> str:
    return os.fsdecode(file.read_bytes()).partition("\n")[0].strip() if _is_file(file) else default

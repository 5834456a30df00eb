"""Mounts workspaces into the proxy's container: read-only, and at the paths that editors send."""

import logging
import os
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from copilot_proxy.access.git import Repository, is_repository
from copilot_proxy.access.keys import read_keys
from copilot_proxy.access.readable import OUR_IGNORE_FILE
from copilot_proxy.config.envfile import PREFIX
from copilot_proxy.config.workspaces import read_workspaces, why_unfit
from copilot_proxy.deploy.compose.access import keys_file_of
from copilot_proxy.deploy.config import Config
from copilot_proxy.errors import SetupError

logger = logging.getLogger(__name__)

_CONTAINERS_OWN = "/model", "/keys", "/home/copilot", "/usr/bin", "/usr/lib", "/usr/local/lib"


@dataclass(frozen=True, slots=True)
class Workspaces:
    of_owner: tuple[Path, ...] = ()
    of_keys: tuple[Path, ...] = ()

    @property
    def folders(self) -> list[Path]:
        return sorted({*self.of_owner, *self.of_keys})

    @property
    def mounts(self) -> list[Path]:
        """The outermost folders, and the files outside them that say what to leave out of them."""
        rules = {file for folder in self.folders for file in _rule_files(folder) if file.is_file()}
        paths = rules.union(self.folders)
        return sorted(path for path in paths if paths.isdisjoint(path.parents))

    @property
    def groups(self) -> list[str]:
        """The container's user joins these, so that code need not be readable by all."""
        return sorted({str(path.stat().st_gid) for path in self.mounts})

    def global_ignore_rules(self) -> bytes:
        """Join the files that core.excludesFile names. The container has no git to ask."""
        files = {Repository(_top_of(folder)).exclude_files[0] for folder in self.folders}
        return b"\n".join(file.read_bytes() for file in sorted(files) if file.is_file())


def find_workspaces(config: Config) -> Workspaces:
    """A folder of --workspace must be usable. One that was listed earlier is only warned of."""
    given = filter(None, (config.get(PREFIX + "WORKSPACE") or "").split(os.pathsep))
    named = [(config.directory / Path(name).expanduser()).resolve() for name in given]
    if reason := next(filter(None, map(_why_unusable, named)), None):
        raise SetupError(f"--workspace: {reason}.")
    keys = read_keys(file) if (file := keys_file_of(config)) else []
    granted = [folder for key in keys for folder in key.workspaces]
    return Workspaces((*named, *_usable(read_workspaces())), tuple(_usable(granted)))


def _usable(folders: Sequence[Path]) -> Iterator[Path]:
    for folder in dict.fromkeys(folders):
        if reason := _why_unusable(folder):
            logger.warning("Warning: a workspace is left out: %s.", reason)
        else:
            yield folder


def _why_unusable(folder: Path) -> str | None:
    if reason := why_unfit(folder):
        return reason
    if not os.access(folder, os.R_OK | os.X_OK):
        return f"{folder} cannot be read"
    if os.pathsep in str(folder):
        return f"{folder} has a {os.pathsep!r} in its path, which cannot be mounted"
    for own in map(Path, _CONTAINERS_OWN):
        if own.is_relative_to(folder) or folder.is_relative_to(own):
            return f"{folder} would overlap the container's own {own}"
    if not folder.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH):
        return f"the container cannot read {folder}. Let its group read it, with chmod -R g+rX"
    return None


def _top_of(folder: Path) -> Path:
    return next(filter(is_repository, [folder, *folder.parents]), folder)


def _rule_files(folder: Path) -> Iterator[Path]:
    top = _top_of(folder)
    yield from (above / OUR_IGNORE_FILE for above in folder.parents)
    yield from (above / ".gitignore" for above in folder.parents if above.is_relative_to(top))
    # These lead the server to the repository's private rules, from a second work tree too.
    shared = Repository(top).common_folder
    yield from (top / ".git", top / ".git/HEAD", *shared.glob("worktrees/*/commondir"))
    yield shared / "info/exclude"

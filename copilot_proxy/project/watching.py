"""Watches a workspace for changes to its files, and to the rules that leave files out."""

import logging
import os
import sys
import time
from collections.abc import Generator
from functools import cache
from pathlib import Path
from threading import Event

import psutil
from watchfiles import Change, watch

from copilot_proxy.access.git import Repository, is_repository
from copilot_proxy.access.readable import RULE_FILES
from copilot_proxy.config.consent import with_consent_advice
from copilot_proxy.config.workspaces import index_path
from copilot_proxy.project import indexer

logger = logging.getLogger(__name__)

TICK_MS = 250
MOST_NAMED = 50  # changes; more, as in a branch switch, are work for the low-priority indexer
UNWATCHED_SECONDS = 20  # between two looks at a workspace that cannot be watched
POLL_MS = 2000
# A host's drive under WSL or Docker Desktop. A watch there succeeds, and misses the host's changes.
_HOST_DRIVES = "9p", "v9fs", "drvfs"


def changed_folders(root: Path, folders: set[str], stop: Event) -> Generator[set[str], None, None]:
    """Yield, at each tick, the folders whose files have changed.

    The first tick comes once the watch is in place. It ends when the whole tree must be scanned
    and watched anew.
    """
    _warn_if_withheld(root)
    paths = {root / folder: folder for folder in folders if _can_enter(root / folder)}
    had_root = root in paths
    state, checked_at = _unwatched_state(root, folders), time.monotonic()
    # On Linux, a watch of the whole tree would follow links, and enter node_modules. But macOS
    # limits the paths of a watch, and Windows will not rename a folder above a watched one.
    is_recursive = sys.platform in ("darwin", "win32")
    batches = watch(
        *(paths.keys() & {root} if is_recursive else paths),
        recursive=is_recursive,
        force_polling=_must_poll(root),
        poll_delay_ms=POLL_MS,
        watch_filter=None,
        debounce=2 * TICK_MS,
        step=TICK_MS // 2,
        rust_timeout=TICK_MS,
        yield_on_timeout=True,
        stop_event=stop,
        ignore_permission_denied=False,  # True would hide every error, such as the limit of watches
    )
    try:
        for number, changes in enumerate(batches):
            heard = ((change, Path(path)) for change, path in changes)
            changed = [(kind, path) for kind, path in heard if path.parent in paths or path == root]
            is_wide = len(changed) > MOST_NAMED or _can_enter(root) != had_root
            is_wide |= any(
                path.name in RULE_FILES
                or (change != Change.modified and (path in paths or _can_enter(path)))
                for change, path in changed
            )
            if time.monotonic() - checked_at > indexer.UPKEEP_SECONDS:
                is_wide |= _unwatched_state(root, folders) != state
                checked_at = time.monotonic()
            if is_wide and number:
                return
            yield {paths[path.parent] for _, path in changed if path.parent in paths}
            if is_wide:
                return
    except (OSError, RuntimeError) as error:  # as a rule, the system's limit of watches
        if not all(map(_can_enter, paths)):
            return  # a folder went while the watch was being set
        _warn_once(f"Cannot watch {root} ({error}). It is read every {UNWATCHED_SECONDS} s.")
        for _ in range(UNWATCHED_SECONDS * 1000 // TICK_MS):
            yield set()
            if stop.wait(TICK_MS / 1000):
                return
    finally:
        batches.close()


def _must_poll(root: Path) -> bool | None:
    """None leaves it to watchfiles' own variable. By default that would poll all of WSL's disk."""
    if os.environ.get("WATCHFILES_FORCE_POLLING"):
        return None
    above = (m for m in psutil.disk_partitions(all=True) if root.is_relative_to(m.mountpoint))
    kinds = {len(mount.mountpoint): mount.fstype for mount in above}
    return bool(kinds) and kinds[max(kinds)] in _HOST_DRIVES


def _warn_if_withheld(root: Path) -> None:
    try:
        os.scandir(root).close()
    except PermissionError as error:
        _warn_once(with_consent_advice(f"Cannot read {root}: {error.strerror}."))
    except OSError:
        pass  # a workspace that is gone has an empty index until it is back


def _can_enter(folder: Path) -> bool:
    return os.access(folder, os.R_OK | os.X_OK) and folder.is_dir()


def _unwatched_state(root: Path, folders: set[str]) -> object:
    """Return all that decides what is indexed, and that no watch reports."""
    inside = [root / folder for folder in sorted(folders)]
    top = next(filter(is_repository, [root, *root.parents]), root)
    repositories = [*map(Repository, dict.fromkeys([top, *filter(is_repository, inside)]))]
    files = [folder / name for folder in root.parents for name in RULE_FILES]
    files += (file for repository in repositories for file in repository.exclude_files)
    return (
        {file: file.stat().st_mtime_ns for file in files if os.access(file, os.R_OK)},
        {repository.top: repository.tracked for repository in repositories},
        [*map(_can_enter, inside)],
        indexer.is_disk_full(index_path(root)),
    )


@cache
def _warn_once(message: str) -> None:
    logger.warning("%s", message)

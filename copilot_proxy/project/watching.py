"""Watches a workspace for changes to its files, and to the rules that leave files out."""

import logging
import os
import time
from collections.abc import Generator
from functools import cache
from pathlib import Path
from threading import Event

from watchfiles import Change, watch

from copilot_proxy.access.git import Repository, is_repository
from copilot_proxy.access.readable import RULE_FILES
from copilot_proxy.config.workspaces import index_path
from copilot_proxy.project import indexer

logger = logging.getLogger(__name__)

TICK_MS = 250
MOST_NAMED = 50  # changes; more, as in a branch switch, are work for the low-priority indexer
UNWATCHED_SECONDS = 20  # between two looks at a workspace that cannot be watched


def changed_folders(root: Path, folders: set[str], stop: Event) -> Generator[set[str], None, None]:
    """Yield, at each tick, the folders whose files have changed.

    The first tick comes once the watch is in place. It ends when the whole tree must be scanned
    and watched anew.
    """
    # Each by itself: a watch of the whole tree would follow links, and enter node_modules.
    paths = {root / folder: folder for folder in folders if _can_enter(root / folder)}
    had_root = root in paths
    state, checked_at = _unwatched_state(root, folders), time.monotonic()
    batches = watch(
        *paths,
        recursive=False,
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
            changed = [(change, Path(path)) for change, path in changes]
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
        _warn_once(root, str(error))
        for _ in range(UNWATCHED_SECONDS * 1000 // TICK_MS):
            yield set()
            if stop.wait(TICK_MS / 1000):
                return
    finally:
        batches.close()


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
def _warn_once(root: Path, cause: str) -> None:
    logger.warning("Cannot watch %s (%s). It is read every %d s.", root, cause, UNWATCHED_SECONDS)

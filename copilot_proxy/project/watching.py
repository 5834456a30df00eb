"""News of changes on the disk."""

import logging
from collections.abc import Generator
from functools import cache
from pathlib import Path
from threading import Event

from watchfiles import Change, watch

from copilot_proxy.project.files import IGNORE_FILES

logger = logging.getLogger(__name__)

TICK_MS = 250
MOST_NAMED = 50  # changes; more, as in a branch switch, are work for the low-priority indexer
UNWATCHED_SECONDS = 30  # between two looks at a workspace that cannot be watched


def changed_folders(root: Path, folders: set[str], stop: Event) -> Generator[set[str], None, None]:
    """At each tick, those whose files have changed. The first comes once the watch is in place.

    It ends when the whole tree must be looked at again, and watched anew.
    """
    # Each by itself: a watch of the whole tree would follow links, and enter node_modules.
    paths = {root / folder: folder for folder in folders if (root / folder).is_dir()}
    had_root = root in paths
    batches = watch(
        *paths,
        recursive=False,
        watch_filter=None,
        debounce=2 * TICK_MS,
        step=TICK_MS // 2,
        rust_timeout=TICK_MS,
        yield_on_timeout=True,
        stop_event=stop,
        ignore_permission_denied=True,
    )
    try:
        for number, changes in enumerate(batches):
            changed = [(change, Path(path)) for change, path in changes]
            is_wide = len(changed) > MOST_NAMED or root.is_dir() != had_root
            is_wide |= any(
                path.name in IGNORE_FILES
                or (change != Change.modified and (path in paths or path.is_dir()))
                for change, path in changed
            )
            if is_wide and number:
                return
            yield {paths[path.parent] for _, path in changed if path.parent in paths}
            if is_wide:
                return
    except FileNotFoundError:
        return  # a folder went while the watch was being set
    except (OSError, RuntimeError) as error:  # as a rule, the system's limit of watches
        _warn_once(root, str(error))
        for _ in range(UNWATCHED_SECONDS * 1000 // TICK_MS):
            yield set()
            if stop.wait(TICK_MS / 1000):
                return
    finally:
        batches.close()


@cache
def _warn_once(root: Path, cause: str) -> None:
    logger.warning("Cannot watch %s (%s). It is read every %d s.", root, cause, UNWATCHED_SECONDS)

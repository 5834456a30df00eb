"""A running server's view of its keys file, which follows every change."""

import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from threading import Lock

from copilot_proxy.access.identity import Identity
from copilot_proxy.access.keys import Key, digest, has_passed, read_keys
from copilot_proxy.errors import SetupError, Unauthorized, Unavailable

logger = logging.getLogger(__name__)

UNREADABLE = "The server cannot read its keys; its log says why."


class Keyring:
    def __init__(
        self, path: Path, *, is_required: bool, on_first_key: Callable[[], None] = lambda: None
    ) -> None:
        """A file that is not required becomes so, for good, once its folder exists."""
        self._on_first_key = on_first_key
        self._path = path
        self._lock = Lock()
        self._folder = path.parent
        self._is_required = is_required
        self._stamp = self._stamp_now()
        self._keys = self._read() if self.is_required else None

    @property
    def is_required(self) -> bool:
        if not self._is_required and self._folder.is_dir():
            self._is_required = True
            self._on_first_key()
        return self._is_required

    def check_health(self) -> None:
        if self.is_required:
            self._current_keys()

    def names(self) -> dict[str, str]:
        """Return each key's name by its id."""
        keys = self._current_keys().values() if self.is_required else ()
        return {key.id: key.name for key in keys}

    def workspaces(self) -> set[Path] | None:
        """Return the folders that any key was given, or None while the file cannot be read."""
        try:
            keys = self._current_keys().values() if self.is_required else ()
        except Unavailable:
            return None
        return {folder for key in keys for folder in key.workspaces}

    def identify(self, secrets: Iterable[str]) -> Identity:
        """Accept the first secret that is a live key. Editors fill other places as they like."""
        digests = [digest(secret) for secret in secrets if secret]
        if not digests:
            raise Unauthorized(
                "This server needs a key: send it as `Authorization: Bearer KEY`, "
                "or put /key/KEY after the address in the base URL."
            )
        keys = self._current_keys()
        # Looking up a hash tells nothing about a key, however long it takes.
        known = [(keys[sha256], sha256) for sha256 in digests if sha256 in keys]
        for key, sha256 in known:
            if not has_passed(key.end_of(sha256)):
                return Identity(key.id, key.name, frozenset(key.workspaces), key.rate_limit)
        if known:
            raise Unauthorized("The key has expired. Ask the server's owner for a new one.")
        raise Unauthorized(
            "The key is wrong or revoked. If your editor has no setting for one, "
            "put /key/KEY after the address in the base URL."
        )

    def _current_keys(self) -> dict[str, Key]:
        with self._lock:  # the workspaces' thread asks too
            if (stamp := self._stamp_now()) != self._stamp or self._keys is None:
                is_news, self._stamp, self._keys = stamp != self._stamp, stamp, None
                try:
                    self._keys = self._read()
                except SetupError as error:
                    if is_news:
                        logger.error("No key is accepted until this is mended: %s", error)
                    raise Unavailable(UNREADABLE) from None
            return self._keys

    def _read(self) -> dict[str, Key]:
        keys = read_keys(self._path)
        old = {secret.sha256: key for key in keys for secret in key.old_secrets}
        return old | {key.sha256: key for key in keys}

    def _stamp_now(self) -> tuple[int, ...]:
        try:
            status = self._path.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

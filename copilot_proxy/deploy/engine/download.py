"""Files that pip does not fetch for us. Each is pinned by its hash."""

import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

from copilot_proxy.errors import SetupError


@dataclass(frozen=True, slots=True)
class Pinned:
    url: str
    sha256: str


@contextmanager
def downloaded(pinned: Pinned) -> Iterator[IO[bytes]]:
    """A temporary file, given only once its hash is right."""
    # The installer imports this module before any dependency is there.
    from converter.errors import DownloadError
    from converter.transfer import download_into

    with tempfile.TemporaryFile() as file:
        try:
            download_into(file, pinned.url, pinned.url.rpartition("/")[2], {})
        except (DownloadError, OSError) as error:
            raise SetupError(f"Could not download {pinned.url}: {error}") from None
        file.seek(0)
        digest = hashlib.sha256()
        while block := file.read(2**20):
            digest.update(block)
        if digest.hexdigest() != pinned.sha256:
            raise SetupError(f"{pinned.url} does not have the pinned SHA-256, so it was not used.")
        file.seek(0)
        yield file

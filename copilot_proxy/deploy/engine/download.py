"""Files that pip does not fetch for us. Each is pinned by its hash."""

import hashlib
import http.client
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

from copilot_proxy.errors import SetupError

_SILENCE_SECONDS = 180


@dataclass(frozen=True, slots=True)
class Pinned:
    url: str
    sha256: str


@contextmanager
def downloaded(pinned: Pinned) -> Iterator[IO[bytes]]:
    """A temporary file, given only once its hash is right."""
    with tempfile.TemporaryFile() as file:
        digest = hashlib.sha256()
        try:
            with urllib.request.urlopen(pinned.url, timeout=_SILENCE_SECONDS) as reply:
                while block := reply.read(2**20):
                    digest.update(block)
                    file.write(block)
        except (OSError, http.client.HTTPException) as error:
            raise SetupError(f"Could not download {pinned.url}: {error}") from None
        if digest.hexdigest() != pinned.sha256:
            raise SetupError(f"{pinned.url} does not have the pinned SHA-256, so it was not used.")
        file.seek(0)
        yield file

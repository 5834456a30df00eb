"""Where a checkpoint's files come from: a local folder or a repository on the hub."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Collection
from pathlib import Path
from typing import Any

from converter import hub
from converter.errors import ConversionError, DownloadError
from converter.files import read_json_object, require_space
from converter.hub_client import ConnectionLost, is_repo_id
from converter.progress import say


class Source(ABC):
    """Files are fetched only when asked for, so a bad config fails before the weights arrive."""

    def __init__(self, name: str, filenames: Collection[str]) -> None:
        self.name = name
        self.filenames = filenames
        self._fetched: dict[str, Path] = {}

    def fetch(self, *filenames: str) -> list[Path]:
        for filename in filenames:
            if filename not in self.filenames:
                raise ConversionError(f"{self.name} has no {filename}")
        wanted = [filename for filename in filenames if filename not in self._fetched]
        self._fetched.update(zip(wanted, self._fetch(wanted), strict=True))
        return [self._fetched[filename] for filename in filenames]

    def read_json(self, filename: str, *, optional: bool = False) -> dict[str, Any]:
        if optional and filename not in self.filenames:
            return {}
        return read_json_object(*self.fetch(filename))

    def fingerprint(self) -> list[tuple[str, int, int]]:
        """Changes when any file read so far does."""
        stats = {name: path.stat() for name, path in self._fetched.items()}
        return sorted((name, stat.st_size, stat.st_mtime_ns) for name, stat in stats.items())

    @abstractmethod
    def _fetch(self, filenames: list[str]) -> list[Path]: ...


class LocalSource(Source):
    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        super().__init__(str(self._folder), {path.name for path in folder.iterdir()})

    def _fetch(self, filenames: list[str]) -> list[Path]:
        return [self._folder / filename for filename in filenames]


class HubSource(Source):
    def __init__(self, repo_id: str) -> None:
        self._remote = {file.name: file for file in _listing(repo_id)}
        super().__init__(repo_id, self._remote)

    def _fetch(self, filenames: list[str]) -> list[Path]:
        files = [self._remote[filename] for filename in filenames]
        if len(files) > 1:
            size = sum(hub.bytes_to_download(self.name, file) for file in files)
            folder = _listing_path(self.name).parent
            require_space(folder, size, f"downloading {self.name}", DownloadError)
        return [hub.download_listed(self.name, file) for file in files]


def open_source(source: str) -> Source:
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (pathlib's raises on an unknown user)
    if source and path.is_dir():
        return LocalSource(path)
    if path.is_file():
        raise ConversionError(f"{source} is a file: name the folder that holds the checkpoint")
    if not is_repo_id(source):
        raise ConversionError(f"{source!r} is neither a folder nor a hub id")
    try:
        return HubSource(source)
    except DownloadError as error:
        if "/" in source and path.parent.is_dir():  # most likely a mistyped relative path
            raise DownloadError(f"there is no folder {source}, and {error}") from None
        raise


def _listing_path(repo_id: str) -> Path:
    return hub.local_path(repo_id, hub.LISTING_NAME)


def _listing(repo_id: str) -> list[hub.RemoteFile]:
    """The hub's list of files or, with no network, the one that it gave last time."""
    path = _listing_path(repo_id)
    try:
        files = hub.list_files(repo_id)
    except ConnectionLost as error:
        try:
            files = [hub.RemoteFile(*row) for row in json.loads(path.read_bytes())]
        except (OSError, ValueError, TypeError):
            raise error from None
        say(f"The hub cannot be reached: using the files of {repo_id} that are on disk")
        return files
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps([(file.name, file.size, file.checksum) for file in files]))
    return files

"""Opens a checkpoint: a local folder, or a repository on the hub."""

import json
import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from converter import hub
from converter.errors import ConnectionLost, ConversionError, DownloadError
from converter.files import read_json_object, require_space
from converter.hub_client import RemoteFile, is_repo_id, list_files
from converter.progress import say


@dataclass
class Source:
    """Files are fetched only when asked for, so a bad config fails before the weights arrive."""

    name: str  # a folder's absolute path, or a hub id
    filenames: Collection[str]
    on_hub: dict[str, RemoteFile] | None = None  # None for a folder
    _fetched: dict[str, Path] = field(default_factory=dict)

    def fetch(self, *filenames: str) -> list[Path]:
        for filename in filenames:
            if filename not in self.filenames:
                raise ConversionError(f"{self.name} has no {filename}")
        wanted = [filename for filename in filenames if filename not in self._fetched]
        if self.on_hub is None:
            self._fetched |= {filename: Path(self.name, filename) for filename in wanted}
        else:
            self._download([self.on_hub[filename] for filename in wanted])
        return [self._fetched[filename] for filename in filenames]

    def read_json(self, filename: str, *, optional: bool = False) -> dict[str, Any]:
        if optional and filename not in self.filenames:
            return {}
        return read_json_object(*self.fetch(filename))

    def fingerprint(self) -> list[tuple[str, int, int]]:
        """Return a value that changes when any of the files read so far does."""
        stats = {name: path.stat() for name, path in self._fetched.items()}
        return sorted((name, stat.st_size, stat.st_mtime_ns) for name, stat in stats.items())

    def _download(self, files: list[RemoteFile]) -> None:
        if len(files) > 1:
            size = sum(hub.bytes_to_download(self.name, file) for file in files)
            folder = hub.local_path(self.name, hub.LISTING_NAME).parent
            require_space(folder, size, f"downloading {self.name}", DownloadError)
        self._fetched |= {file.name: hub.download_listed(self.name, file) for file in files}


def open_source(source: str) -> Source:
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (pathlib's raises on an unknown user)
    if source and path.is_dir():
        return Source(str(path.resolve()), {file.name for file in path.iterdir()})
    if path.is_file():
        raise ConversionError(f"{source} is a file: name the folder that holds the checkpoint")
    if not is_repo_id(source):
        raise ConversionError(f"{source!r} is neither a folder nor a hub id")
    try:
        on_hub = {file.name: file for file in _listing(source)}
    except DownloadError as error:
        if "/" in source and path.parent.is_dir():  # most likely a mistyped relative path
            raise DownloadError(f"there is no folder {source}, and {error}") from None
        raise
    return Source(source, on_hub, on_hub)


def _listing(repo_id: str) -> list[RemoteFile]:
    """List the repository's files. With no network, use the list that the hub gave last."""
    path = hub.local_path(repo_id, hub.LISTING_NAME)
    try:
        files = list_files(repo_id, retries=not path.exists())
    except ConnectionLost as error:
        try:
            files = [RemoteFile(*row) for row in json.loads(path.read_bytes())]
        except (OSError, ValueError, TypeError):
            raise error from None
        say(f"The hub cannot be reached: using the files of {repo_id} that are on disk")
        return files
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps([(file.name, file.size, file.checksum) for file in files]))
    return files

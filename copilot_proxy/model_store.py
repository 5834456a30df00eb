"""Finds, downloads or converts the GGUF for a model's name. One on disk needs no network."""

import hashlib
import logging
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from converter import hub
from converter.errors import ConversionError, DownloadError, Refused
from converter.files import exclusively
from converter.hub_client import is_repo_id, list_files
from converter.manifest import MANIFEST_NAME
from converter.verify import verify
from copilot_proxy.catalogue import CATALOGUE, DEFAULT_MODEL, FALLBACK_MODEL, find_entry
from copilot_proxy.errors import SetupError

logger = logging.getLogger(__name__)

LOCAL_PREFIX = "local--"
_NOT_ON_OFFER = 401, 403, 404, 410, 451  # HTTP statuses
_PART_OF_SPLIT = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")


class LocalModel(NamedTuple):
    name: str
    path: Path


class ModelStore:
    def __init__(self, cache_dir: Path) -> None:
        self.folder = cache_dir / "models"

    def find(self, model: str) -> Path | None:
        """Return the path that `get` would, or None if that takes a download or a conversion."""
        with suppress(_NotOnDisk):
            return _DiskOnlyStore(self.folder.parent).get(model).path
        return None

    def get_default(self, chosen: str = DEFAULT_MODEL) -> LocalModel:
        """Get a model that the user did not name, or a smaller one if that cannot be had.

        A smaller one is downloaded only if the hub refuses the chosen one. A passing fault must
        not have that effect, since a model on disk stays the default.
        """
        name, *smaller = dict.fromkeys([chosen, DEFAULT_MODEL, FALLBACK_MODEL])
        while True:
            try:
                return self.get(name)
            except DownloadError as error:
                if not (isinstance(error, Refused) and error.status in _NOT_ON_OFFER):
                    smaller = [other for other in smaller if self.find(other)]
                if not smaller:
                    raise
                logger.warning("Could not download the default model, %s: %s", name, error)
            name, *smaller = smaller
            if name == FALLBACK_MODEL:
                logger.warning("Using %s, which cannot fill in the middle.", name)
            else:
                logger.warning("Using %s instead.", name)

    def folder_for(self, source: str) -> Path:
        """Return the folder for the conversion of `source`, a hub id or an absolute path."""
        if not Path(source).is_absolute():
            return self.folder / _folder_name(source)
        digest = hashlib.sha256(os.fsencode(source)).hexdigest()[:12]
        return self.folder / f"{LOCAL_PREFIX}{Path(source).name}--{digest}"

    def records_of(self, repo_id: str) -> list[Path]:
        return list(self.folder.glob(f"{_folder_name(repo_id)}--*.v1.files"))

    def get(self, model: str) -> LocalModel:
        """Get a model by catalogue name, file, folder, or OWNER/REPOSITORY[:FILE]."""
        if entry := find_entry(model):
            if entry.gguf_file:
                return LocalModel(entry.name, self._download(entry.repo_id, [entry.gguf_file]))
            return LocalModel(entry.name, self._converted(entry.repo_id))
        path = Path(os.path.expanduser(model))  # noqa: PTH111 (Path's raises for an unknown user)
        if model and os.path.exists(path):  # noqa: PTH110 (Path's raises for an overlong name)
            return self._from_disk(path.absolute())
        repo_id, _, wanted = model.partition(":")
        # A mistyped path is not sent to the hub. A bare name's parent is this folder.
        looks_like_path = repo_id.lower().endswith(".gguf") or path.parent.is_dir()
        if is_repo_id(repo_id) and not looks_like_path:
            return LocalModel(model, self._from_hub(repo_id, wanted))
        if path.name != model or model.lower().endswith(".gguf"):
            raise SetupError(f"There is no model at {model}.")
        names = ", ".join(entry.name for entry in CATALOGUE)
        raise SetupError(f"{model!r} is not a file, a hub id or one of these models: {names}.")

    def _from_disk(self, path: Path) -> LocalModel:
        if not path.is_dir():
            return LocalModel(path.stem, path)
        if (path / MANIFEST_NAME).exists():
            verify(path, quick=True)
        if names := [file.name for file in path.glob("*.gguf")]:
            file = _choose_gguf(names, "", f"{path} holds several GGUF files; give the path of one")
            return LocalModel(path.name, path / file[0])
        if not (path / "config.json").exists():
            raise SetupError(f"{path} holds neither a GGUF file nor a checkpoint's config.json.")
        return LocalModel(path.name, self._convert(str(path)))

    def _from_hub(self, repo_id: str, wanted: str) -> Path:
        # Which of a repository's files was meant is written down, to start without the hub.
        record = self.folder / f"{_folder_name(repo_id)}--{wanted.encode().hex()[:64]}.v1.files"
        if record.exists() and (names := record.read_text("utf-8").splitlines()):
            return self._download(repo_id, names)
        if not wanted and (converted := self._find_converted(repo_id)):
            return converted
        names = self._list_ggufs(repo_id)
        if not names and not wanted:
            return self._converted(repo_id)
        names = _choose_gguf(names, wanted, f"Name one GGUF file as {repo_id}:FILE")
        path = self._download(repo_id, names)
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text("\n".join(names), "utf-8")
        return path

    def _converted(self, repo_id: str) -> Path:
        return self._find_converted(repo_id) or self._convert_from_hub(repo_id)

    def _convert_from_hub(self, source: str) -> Path:
        # A second process must find the first one's model, and not download the checkpoint again.
        checkpoint = hub.local_path(source, "checkpoint")
        try:
            checkpoint.parent.mkdir(parents=True, exist_ok=True)
            with exclusively(checkpoint):
                path = self._find_converted(source) or self._convert(source)
                hub.discard_weights(source)
        except OSError as error:
            raise SetupError(f"Cannot write {error.filename}: {error.strerror}.") from None
        return path

    def _find_converted(self, repo_id: str) -> Path | None:
        folder = self.folder_for(repo_id)
        try:
            verify(folder, quick=True)
        except ConversionError:
            return None
        return folder / "model.gguf"

    def _list_ggufs(self, repo_id: str) -> list[str]:
        return [file.name for file in list_files(repo_id) if file.name.endswith(".gguf")]

    def _download(self, repo_id: str, names: Sequence[str]) -> Path:
        first, *_ = (hub.download(repo_id, name) for name in names)
        return first

    def _convert(self, source: str) -> Path:
        from converter.convert import convert_to_gguf  # half a second that most starts are spared

        return convert_to_gguf(source, self.folder_for(source))


class _NotOnDisk(Exception):
    pass


class _DiskOnlyStore(ModelStore):
    def _list_ggufs(self, repo_id: str) -> list[str]:
        raise _NotOnDisk

    def _download(self, repo_id: str, names: Sequence[str]) -> Path:
        if not all(hub.find_downloaded(repo_id, name) for name in names):
            raise _NotOnDisk
        return super()._download(repo_id, names)

    def _convert(self, source: str) -> Path:
        raise _NotOnDisk

    _convert_from_hub = _convert


def _folder_name(repo_id: str) -> str:
    return repo_id.replace("/", "--")


def _choose_gguf(names: Sequence[str], wanted: str, advice: str) -> list[str]:
    """Choose the one model that matches, or of several the Q8_0 one, and list its parts."""
    models: dict[str, list[str]] = {}
    for name in sorted(names):
        models.setdefault(_PART_OF_SPLIT.sub("", name), []).append(name)
    matches = [wanted] if wanted in models else [m for m in models if wanted.lower() in m.lower()]
    if len(matches) > 1 and not wanted:
        matches = [model for model in matches if "q8_0" in model.lower()]
    if len(matches) != 1:
        raise SetupError(f"{advice}. There are: {', '.join(models) or 'none'}.")
    return models[matches[0]]

"""Lists and deletes the files that were downloaded or converted for a model, and no others."""

import os
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

from converter import hub
from converter.errors import ConversionError
from converter.files import is_held, lock_of
from converter.manifest import MANIFEST_NAME, Manifest, read_manifest
from copilot_proxy.catalogue import find_entry
from copilot_proxy.errors import SetupError
from copilot_proxy.model_store import LOCAL_PREFIX, ModelStore
from copilot_proxy.service.running import running_servers


class StoredModel(NamedTuple):
    source: str  # a hub id, or the folder of the checkpoint that it was converted from
    files: list[Path]
    folders: list[Path]  # each goes if nothing else is in it

    @property
    def name(self) -> str:
        entry = find_entry(self.source)
        return entry.name if entry else self.source

    @property
    def num_bytes(self) -> int:
        return sum(file.lstat().st_size for file in self.files)


def stored_models(store: ModelStore) -> list[StoredModel]:
    conversions = _conversions(store)
    sources = {*hub.downloaded_repos(), *(manifest.source for manifest in conversions.values())}
    found = (_files_of(source, store, conversions) for source in sorted(sources))
    return [stored for stored in found if stored.num_bytes]


def remove_model(name: str, store: ModelStore) -> int:
    """Delete the model's files, and return the bytes that they took."""
    entry, path = find_entry(name), os.path.realpath(name)
    wanted = (entry.repo_id if entry else name).lower()
    matches = (s for s in stored_models(store) if s.source.lower() == wanted or s.source == path)
    if (stored := next(matches, None)) is None:
        raise SetupError(
            f"Nothing was downloaded or converted as {name}. `copilot-proxy models` lists what was."
        )
    _refuse_if_in_use(stored)
    num_bytes = stored.num_bytes
    try:
        for file in stored.files:
            file.unlink(missing_ok=True)
    except OSError as error:
        raise SetupError(f"Cannot delete {error.filename}: {error.strerror}.") from None
    for folder in stored.folders:
        with suppress(OSError):
            folder.rmdir()
    return num_bytes


def _refuse_if_in_use(stored: StoredModel) -> None:
    files = {file.resolve() for file in stored.files}
    for server in running_servers():
        if server.model_file and server.model_file.resolve() in files:
            raise SetupError(
                f"{stored.name} is in use by process {server.pid}. `copilot-proxy stop` stops it."
            )
    locks = [file for file in stored.files if file.suffix == ".lock"]
    if any(map(is_held, locks)):
        raise SetupError(f"{stored.name} is being downloaded or converted.")


def _conversions(store: ModelStore) -> dict[Path, Manifest]:
    """Find our conversions. A link, or a name that the store would not give, is the user's own."""
    found = {}
    for folder in filterfalse(Path.is_symlink, store.folder.glob("*")):
        with suppress(ConversionError, OSError):
            manifest = read_manifest(folder)
            is_of_a_folder = folder.name.startswith(LOCAL_PREFIX)
            if manifest and (is_of_a_folder or folder == store.folder_for(manifest.source)):
                found[folder] = manifest
    return found


def _files_of(source: str, store: ModelStore, conversions: dict[Path, Manifest]) -> StoredModel:
    files: list[Path] = []
    folders: list[Path] = []
    if not Path(source).is_absolute():
        downloaded = hub.own_files(source)
        files += [*downloaded, *store.records_of(source)]
        folders += sorted({file.parent for file in downloaded}, reverse=True)
    for folder, manifest in conversions.items():
        if manifest.source == source:
            files += [folder / name for name in manifest.files]
            files += [folder / MANIFEST_NAME, lock_of(folder)]
            folders.append(folder)
    return StoredModel(source, [file for file in files if file.exists()], folders)

"""Downloads that resume after a kill and are verified against the hub's checksum.

huggingface_hub does neither: it writes to a name unique to the process, and checks only the
size. Files land in `$HF_HOME/copilot-proxy`, each beside a receipt that says it was verified.
"""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path, PurePosixPath

from converter.errors import DownloadError, Refused
from converter.files import exclusively, read_blocks, require_space, sha256_of
from converter.hub_client import RemoteFile, download_file, is_repo_id, list_files
from converter.progress import byte_progress

LISTING_NAME = ".listing-v1.json"
_RECEIPT_VERSION = 1
_NOTE_SUFFIXES = ".verified", ".partial", ".lock"
_LARGEST_GIT_FILE = 10 << 20


def download(repo_id: str, filename: str) -> Path:
    """Return the verified file. One that is already on disk needs no network."""
    if path := find_downloaded(repo_id, filename):
        return path
    for remote in list_files(repo_id):
        if remote.name == filename:
            return download_listed(repo_id, remote)
    raise Refused(f"{repo_id} has no file named {filename}", 404)


def find_downloaded(repo_id: str, filename: str) -> Path | None:
    """Return the file if it was downloaded whole, was verified, and has not changed since."""
    path = local_path(repo_id, filename)
    return path if _verified_checksum(path) else None


def download_listed(repo_id: str, remote: RemoteFile) -> Path:
    """Like `download`, but also replaces a local copy that differs from the listed one."""
    if not remote.checksum:
        raise Refused(f"{repo_id} is gated: accept its terms on the hub and set HF_TOKEN", 403)
    path = local_path(repo_id, remote.name)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with exclusively(path):
            if _verified_checksum(path) != remote.checksum:
                _replace(repo_id, remote, path)
    except OSError as error:
        raise DownloadError(f"cannot write {path}: {error.strerror or error}") from None
    return path


def bytes_to_download(repo_id: str, remote: RemoteFile) -> int:
    path = local_path(repo_id, remote.name)
    copies = (path, _partial_path(path, remote), _hub_cache_path(repo_id, remote))
    on_disk = max((copy.stat().st_size for copy in copies if copy.is_file()), default=0)
    return max(remote.size - on_disk, 0)


def local_path(repo_id: str, filename: str) -> Path:
    name = PurePosixPath(filename)
    escapes = name.is_absolute() or ".." in name.parts or "\\" in filename or ":" in filename
    if escapes or not name.name or not is_repo_id(repo_id):
        raise DownloadError(f"{repo_id}/{filename} does not name a file on the hub")
    return _downloads() / repo_id.replace("/", "--") / name


def downloaded_repos() -> list[str]:
    names = (folder.name.replace("--", "/") for folder in _downloads().glob("*"))
    return [name for name in names if is_repo_id(name)]


def own_files(repo_id: str) -> list[Path]:
    """List the files that downloading wrote, and none that someone else put beside them."""
    listing = local_path(repo_id, LISTING_NAME)
    notes = [path for path in listing.parent.rglob(".*") if path.suffix in _NOTE_SUFFIXES]
    received = [path.with_name(path.stem[1:]) for path in notes if path.suffix == ".verified"]
    return [path for path in (*received, *notes, listing) if path.is_file()]


def discard_weights(repo_id: str) -> None:
    """Delete a converted checkpoint's weights. Its tokenizer stays, for use offline."""
    for path in own_files(repo_id):
        if path.suffix in (".safetensors", ".bin"):
            path.unlink(missing_ok=True)
            _receipt_path(path).unlink(missing_ok=True)


def _downloads() -> Path:
    return _hf_home() / "copilot-proxy"


def _hf_home() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.environ.get("HF_HOME") or Path(cache, "huggingface")).expanduser()


def _partial_path(path: Path, remote: RemoteFile) -> Path:
    # The checksum in the name keeps a download from resuming on another version's bytes.
    return path.with_name(f".{path.name}.{remote.checksum[:16]}.partial")


def _hub_cache_path(repo_id: str, remote: RemoteFile) -> Path:
    cache = Path(os.environ.get("HF_HUB_CACHE") or _hf_home() / "hub")
    return cache / f"models--{repo_id.replace('/', '--')}" / "blobs" / remote.checksum


def _replace(repo_id: str, remote: RemoteFile, path: Path) -> None:
    partial = _partial_path(path, remote)
    if not _link_from_hub_cache(repo_id, remote, partial):
        _transfer(repo_id, remote, partial)
        if not _has_checksum(partial, remote.checksum):
            partial.unlink()
            raise DownloadError(
                f"{repo_id}/{remote.name} did not match the hub's checksum and was removed"
            )
    _receipt_path(path).unlink(missing_ok=True)
    partial.replace(path)
    partial.unlink(missing_ok=True)  # a rename between two links to one file keeps both
    _write_receipt(path, remote.checksum)


def _link_from_hub_cache(repo_id: str, remote: RemoteFile, partial: Path) -> bool:
    """Share the bytes of a good copy that transformers has already downloaded."""
    blob = _hub_cache_path(repo_id, remote)
    with suppress(OSError):
        if _has_checksum(blob, remote.checksum):
            os.link(blob.resolve(), partial)
            return True
    return False


def _transfer(repo_id: str, remote: RemoteFile, partial: Path) -> None:
    with partial.open("ab") as file:
        require_space(partial.parent, remote.size - file.tell(), remote.name, DownloadError)
        with byte_progress(f"Downloading {remote.name}", remote.size, file.tell()) as advance:
            download_file(repo_id, remote, file, advance)
        file.flush()
        os.fsync(file.fileno())


def _has_checksum(path: Path, checksum: str) -> bool:
    size = path.stat().st_size
    is_sha256 = len(checksum) == 64
    if is_sha256 and sha256_of(path) == checksum:
        return True
    if is_sha256 and size > _LARGEST_GIT_FILE:
        return False
    git_blob = hashlib.new("sha256" if is_sha256 else "sha1", b"blob %d\0" % size)
    for block in read_blocks(path):
        git_blob.update(block)
    return git_blob.hexdigest() == checksum


def _receipt_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.verified")


def _receipt(path: Path, checksum: str) -> dict[str, object]:
    stat = path.stat()
    return {
        "version": _RECEIPT_VERSION,
        "checksum": checksum,
        "size": stat.st_size,
        "modified_ns": stat.st_mtime_ns,
    }


def _write_receipt(path: Path, checksum: str) -> None:
    _receipt_path(path).write_text(json.dumps(_receipt(path, checksum)))


def _verified_checksum(path: Path) -> str | None:
    """Return the checksum on the file's receipt. A file touched since is hashed again."""
    try:
        receipt = json.loads(_receipt_path(path).read_bytes())
        checksum = str(receipt["checksum"])
        if receipt == _receipt(path, checksum):
            return checksum
        if not _has_checksum(path, checksum):
            return None
    except (OSError, ValueError, KeyError, TypeError):
        return None
    with suppress(OSError):  # a read-only cache still works, only slower
        _write_receipt(path, checksum)
    return checksum

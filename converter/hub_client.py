"""The Hugging Face hub's HTTP API: list a repository, and download one of its files."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

from converter.errors import ConnectionLost, DownloadError, Refused
from converter.transfer import (
    CannotConnect,
    PassingFault,
    download_into,
    get,
    host_of,
    wait_to_retry,
)

_REPO_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_CHECKSUM = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_RETRIES_WITH_NO_CONNECTION = 2  # a machine that is offline should hear so within seconds


@dataclass(frozen=True, slots=True)
class RemoteFile:
    name: str
    size: int
    checksum: str  # SHA-256 of the content for a large (LFS) file, git's blob id for a small one


def is_repo_id(text: str) -> bool:
    return _REPO_ID.fullmatch(text) is not None


def list_files(repo_id: str, *, retries: bool = True) -> list[RemoteFile]:
    """List every file on the repository's main branch.

    huggingface_hub's listing retries for 23 s before a start can fall back on what is on disk, and
    sends the token to whichever host a link names.
    """
    num_retries = 0
    while True:
        try:
            return _list_once(repo_id)
        except PassingFault as fault:
            is_offline = isinstance(fault, CannotConnect)
            if not retries or (is_offline and num_retries >= _RETRIES_WITH_NO_CONNECTION):
                raise
            wait_to_retry(fault, num_retries)
            num_retries += 1


def _list_once(repo_id: str) -> list[RemoteFile]:
    files: list[RemoteFile] = []
    url: str | None = f"{_endpoint()}/api/models/{_checked(repo_id)}/tree/main?recursive=true"
    while url:
        with _asking_for(repo_id) as headers, get(url, repo_id, headers) as response:
            response.read()
            try:
                files += [
                    _remote_file(entry["path"], entry["size"], (entry.get("lfs") or entry)["oid"])
                    for entry in response.json()
                    if entry["type"] == "file"
                ]
            except (ValueError, KeyError, TypeError):
                failure = f"{host_of(url)} sent no valid file list for {repo_id}"
                raise DownloadError(failure) from None
            # Only the cursor is taken from the link, so that the token stays with our endpoint.
            link = response.links.get("next")
            url = f"{url.partition('?')[0]}?{link['url'].partition('?')[2]}" if link else None
    return files


def download_file(
    repo_id: str, remote: RemoteFile, file: IO[bytes], advance: Callable[[int], None]
) -> None:
    """Append what `file` still lacks."""
    from huggingface_hub import hf_hub_url

    url = hf_hub_url(_checked(repo_id), remote.name, endpoint=_endpoint())
    subject = f"{repo_id}/{remote.name}"
    with _asking_for(subject) as headers:
        download_into(file, url, subject, headers, remote.size, advance)


def _remote_file(name: str, size: int, checksum: str) -> RemoteFile:
    if not _CHECKSUM.fullmatch(checksum):
        # The hub masks the checksums of a gated repository that the caller may not read.
        checksum = ""
    return RemoteFile(str(name), int(size), checksum)


def _checked(repo_id: str) -> str:
    if not is_repo_id(repo_id):
        raise DownloadError(f"{repo_id!r} is not a hub id such as Salesforce/codegen-350M-mono")
    return repo_id


def _endpoint() -> str:
    return (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")


def _authorization() -> dict[str, str]:
    from huggingface_hub import get_token  # slow to import, and not needed to start offline

    token = get_token()
    if token and not re.fullmatch(r"[!-~]+", token):
        raise DownloadError("HF_TOKEN holds characters that no token has")
    return {"Authorization": f"Bearer {token}"} if token else {}


@contextmanager
def _asking_for(subject: str) -> Iterator[dict[str, str]]:
    """Yield the headers for a request, and explain what a refusal means on the hub."""
    if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on"):
        raise ConnectionLost(f"cannot download {subject}: HF_HUB_OFFLINE is set")
    try:
        yield _authorization()
    except Refused as refusal:
        host, status = host_of(_endpoint()), refusal.status
        if status in (401, 403):
            advice = "check the name, and set HF_TOKEN if it is private or gated"
            raise Refused(f"{host} refused {subject} (HTTP {status}): {advice}", status) from None
        if status == 404:
            raise Refused(f"{host} has no {subject} (HTTP 404)", status) from None
        raise

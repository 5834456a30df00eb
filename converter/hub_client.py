"""The Hugging Face hub's HTTP API: list a repository, read a file from an offset."""

import os
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
import truststore

from converter.errors import DownloadError

_REPO_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_CHECKSUM = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_TIMEOUT = httpx.Timeout(30, connect=5)


@dataclass(frozen=True, slots=True)
class RemoteFile:
    name: str
    size: int
    checksum: str  # SHA-256 of the content for a large (LFS) file, git's blob id for a small one


class ConnectionLost(DownloadError):
    """The network failed, as opposed to the hub saying no."""


def is_repo_id(text: str) -> bool:
    return _REPO_ID.fullmatch(text) is not None


def list_files(repo_id: str) -> list[RemoteFile]:
    """Every file on the repository's main branch.

    huggingface_hub's listing retries for 23 s before a start can fall back on what is on disk, and
    sends the token to whichever host a link names.
    """
    files: list[RemoteFile] = []
    url: str | None = f"{_endpoint()}/api/models/{_checked(repo_id)}/tree/main?recursive=true"
    while url:
        with _get(url, repo_id, {}) as response:
            response.read()
            try:
                files += [
                    _remote_file(entry["path"], entry["size"], (entry.get("lfs") or entry)["oid"])
                    for entry in response.json()
                    if entry["type"] == "file"
                ]
            except (ValueError, KeyError, TypeError):
                raise DownloadError(f"{_host()} sent no valid file list for {repo_id}") from None
            # Only the cursor is taken from the link, so that the token stays with our endpoint.
            link = response.links.get("next")
            url = f"{url.partition('?')[0]}?{link['url'].partition('?')[2]}" if link else None
    return files


@contextmanager
def read_from(repo_id: str, filename: str, offset: int) -> Iterator[tuple[int, Iterator[bytes]]]:
    """Yield the reply's real offset, since a server may ignore ranges, and its bytes."""
    from huggingface_hub import hf_hub_url

    url = hf_hub_url(_checked(repo_id), filename, endpoint=_endpoint())
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={offset}-"} if offset else {})
    with _get(url, f"{repo_id}/{filename}", headers) as response:
        yield (offset if response.status_code == 206 else 0), response.iter_bytes()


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


def _host() -> str:
    """The endpoint as it may be shown: without any password in it."""
    return _endpoint().split("://")[-1].rpartition("@")[2]


def trusted_certificates() -> ssl.SSLContext:
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        if bundle := os.environ.get(variable):
            try:
                context.load_verify_locations(bundle)
            except OSError as error:
                raise DownloadError(f"{variable}={bundle} cannot be used: {error}") from None
    return context


def _authorization() -> dict[str, str]:
    from huggingface_hub import get_token  # slow to import, and not needed to start offline

    token = get_token()
    if token and not re.fullmatch(r"[!-~]+", token):
        raise DownloadError("HF_TOKEN holds characters that no token has")
    return {"Authorization": f"Bearer {token}"} if token else {}


@contextmanager
def _get(url: str, subject: str, headers: dict[str, str]) -> Iterator[httpx.Response]:
    if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on"):
        raise ConnectionLost(f"cannot download {subject}: HF_HUB_OFFLINE is set")
    try:
        # httpx reads the proxy variables, and drops the token when redirected to another host.
        with (
            httpx.Client(
                verify=trusted_certificates(), timeout=_TIMEOUT, follow_redirects=True
            ) as client,
            client.stream("GET", url, headers=headers | _authorization()) as response,
        ):
            if not response.is_success:
                raise DownloadError(_refusal(response.status_code, subject))
            yield response
    except (httpx.HTTPError, httpx.InvalidURL, ImportError) as error:
        reason = str(error) or type(error).__name__
        if "CERTIFICATE_VERIFY_FAILED" in reason:
            reason = "its certificate is not trusted; behind a TLS proxy, set SSL_CERT_FILE"
        raise ConnectionLost(f"cannot download {subject} from {_host()}: {reason}") from None


def _refusal(status: int, subject: str) -> str:
    if status in (401, 403):
        advice = "check the name, and set HF_TOKEN if it is private or gated"
        return f"{_host()} refused {subject} (HTTP {status}): {advice}"
    if status == 404:
        return f"{_host()} has no {subject} (HTTP 404)"
    return f"{_host()} answered HTTP {status} for {subject}: try again later"

"""HTTP downloads that outlast a passing fault: they wait, try again and resume."""

import os
import re
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import IO

import httpx
import socksio
import truststore

from converter.errors import ConnectionLost, DownloadError, Refused
from converter.progress import say
from converter.proxies import proxy_for

RETRY_DELAYS = 1, 2, 4, 8, 16, 30  # seconds
LONGEST_WAIT_SECONDS = 300  # the hub counts requests in windows of five minutes
_TIMEOUT = httpx.Timeout(30, connect=5)
_PASSING_STATUSES = {408, 425, 429, *range(500, 600)}


class PassingFault(ConnectionLost):
    """Another attempt may succeed."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class CannotConnect(PassingFault):
    pass


def wait_to_retry(fault: PassingFault, num_retries: int) -> None:
    """Wait before the next attempt, or raise the fault if there is to be none."""
    if num_retries >= len(RETRY_DELAYS) or fault.retry_after > LONGEST_WAIT_SECONDS:
        raise fault
    seconds = max(RETRY_DELAYS[num_retries], fault.retry_after)
    say(f"Trying again in {seconds:.0f} s: {fault}")
    time.sleep(seconds)


def download_into(
    file: IO[bytes],
    url: str,
    subject: str,
    headers: Mapping[str, str],
    size: int | None = None,
    advance: Callable[[int], None] = lambda _: None,
) -> None:
    """Append the rest of the download. Only attempts that get no further count as retries."""
    furthest, num_retries = file.tell(), 0
    while size is None or file.tell() < size:
        resumed = {"Range": f"bytes={file.tell()}-"} if file.tell() else {}
        try:
            with get(url, subject, {"Accept-Encoding": "identity", **resumed, **headers}) as reply:
                if reply.status_code != 206:  # a server may ignore ranges
                    advance(-file.tell())
                    file.seek(file.truncate(0))
                for block in reply.iter_bytes():
                    advance(file.write(block))
                    if size is not None and file.tell() > size:
                        break
            if size is None or file.tell() >= size:
                return
            raise PassingFault(f"{host_of(url)} sent only part of {subject}")
        except PassingFault as fault:
            if file.tell() > furthest:
                furthest, num_retries = file.tell(), 0
            else:
                wait_to_retry(fault, num_retries)
                num_retries += 1


@contextmanager
def get(url: str, subject: str, headers: Mapping[str, str]) -> Iterator[httpx.Response]:
    """Make one attempt, and yield its reply with the body still unread."""
    try:
        with (
            open_client(trusted_certificates()) as client,
            client.stream("GET", url, headers=headers, follow_redirects=True) as response,
        ):
            status = response.status_code
            answer = f"{host_of(url)} answered HTTP {status} for {subject}"
            if status in _PASSING_STATUSES:
                raise PassingFault(f"{answer}: try again later", _retry_after(response.headers))
            if not response.is_success:
                raise Refused(answer, status)
            yield response
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        failure = f"cannot download {subject} from {host_of(url)}"
        if "certificate" in str(error).lower():
            advice = "its certificate is not trusted; behind a TLS proxy, set SSL_CERT_FILE"
            raise ConnectionLost(f"{failure}: {advice}") from None
        raise _kind_of(error)(f"{failure}: {str(error) or type(error).__name__}") from None


def open_client(certificates: ssl.SSLContext) -> httpx.Client:
    """The client drops the Authorization header when it is redirected to another host."""
    return httpx.Client(transport=_ProxyChooser(certificates), timeout=_TIMEOUT)


def host_of(url: str) -> str:
    """Return the URL's host and port, without any password."""
    return url.split("://")[-1].partition("/")[0].rpartition("@")[2]


def trusted_certificates() -> ssl.SSLContext:
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        if bundle := os.environ.get(variable):
            try:
                context.load_verify_locations(bundle)
            except OSError as error:
                raise DownloadError(f"{variable}={bundle} cannot be used: {error}") from None
    return context


class _ProxyChooser(httpx.BaseTransport):
    """Chooses the proxy for each request, as a redirect may lead to a host that needs another."""

    def __init__(self, certificates: ssl.SSLContext) -> None:
        self._certificates = certificates
        self._transports: list[httpx.HTTPTransport] = []

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        transport = httpx.HTTPTransport(self._certificates, proxy=proxy_for(str(request.url)))
        self._transports.append(transport)
        try:
            return transport.handle_request(request)
        except socksio.SOCKSError:  # httpx lets it through
            raise httpx.ProxyError("the proxy does not answer in SOCKS 5") from None

    def close(self) -> None:
        for transport in self._transports:
            transport.close()


def _kind_of(error: Exception) -> type[ConnectionLost]:
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
        return CannotConnect
    is_passing = isinstance(
        error, httpx.NetworkError | httpx.TimeoutException | httpx.RemoteProtocolError
    )
    return PassingFault if is_passing else ConnectionLost


def _retry_after(headers: httpx.Headers) -> float:
    """Read Retry-After, which holds seconds or a date, or else the hub's own RateLimit."""
    value = headers.get("Retry-After", "")
    if value.isdecimal():
        return float(value)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(value).timestamp() - time.time()
    spent = re.search(r"\br=0;\s*t=(\d+)", headers.get("RateLimit", ""))
    return float(spent[1]) if spent else 0

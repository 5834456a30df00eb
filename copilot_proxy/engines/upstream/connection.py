"""Speaks HTTP to an upstream, and translates its failures."""

import json
import re
import socket
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TypeVar

import aiohttp
import httpx
from pydantic import BaseModel, ValidationError

from converter.transfer import trusted_certificates
from copilot_proxy.engines.remote import CONTROL_SECONDS, LOST, EngineBusy, RemoteConnection
from copilot_proxy.errors import EngineFailure, SetupError
from copilot_proxy.network.pool import CannotConnect, Pool

Body = Mapping[str, object]
Reply = TypeVar("Reply", bound=BaseModel)

_KEY_SETTING = "COPILOT_PROXY_UPSTREAM_KEY"


class Refusal(EngineFailure):
    """The server answered with an error. Its body may quote the prompt, so the message omits it."""

    def __init__(self, message: str, *, status: int, body: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.body = body


class UpstreamConnection(RemoteConnection):
    title = "The upstream"

    def __init__(
        self,
        url: str,
        key: str | None = None,
        ca_file: Path | None = None,
        stall_seconds: float = 60.0,
    ) -> None:
        super().__init__(_root_of(url), stall_seconds)
        key = (key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise SetupError(f"{_KEY_SETTING} may hold only printable ASCII characters.")
        self._has_key = bool(key)
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._pool = Pool(headers, _certificates(ca_file))

    async def ask(self, path: str, shape: type[Reply], body: Body | None = None) -> Reply:
        """Ask a question that needs no work of the model."""
        async with self._exchange(path, body, CONTROL_SECONDS) as reply:
            return self._parse(await reply.read(), shape, path)

    async def stream(
        self, path: str, shape: type[Reply], body: Body
    ) -> AsyncGenerator[Reply, None]:
        """Yield each event of one call. Closing the generator drops the connection."""
        async with self._exchange(path, body, self.stall_seconds) as reply:
            if reply.content_type != "text/event-stream":
                raise self.refusal(f"answered {path} without a stream")
            unfinished = b""
            async for data in reply.content.iter_any():
                *lines, unfinished = (unfinished + data).split(b"\n")
                for line in lines:
                    field, _, event = line.partition(b":")
                    if field == b"data" and event.strip() not in (b"", b"[DONE]"):
                        self.on_reply()
                        yield self._parse(event, shape, path)

    async def close(self) -> None:
        await self._pool.close()

    def refusal(self, problem: str, *, status: int = 200, body: str = "") -> Refusal:
        return Refusal(self.message(problem), status=status, body=body)

    @asynccontextmanager
    async def _exchange(
        self, path: str, body: Body | None, seconds: float
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        data = None if body is None else json.dumps(body, separators=(",", ":")).encode()
        try:
            async with self._pool.exchange(self.address + path, data, patience=seconds) as reply:
                if reply.status != 200:
                    raise await self._explain(reply, path)
                yield reply
        except CannotConnect as error:
            raise self.unavailable(_why_unreachable(error.__cause__)) from None
        except TimeoutError:
            if seconds != self.stall_seconds:
                raise self.unavailable("is not answering") from None
            raise self.stalled() from None
        except OSError:
            raise self.unavailable(LOST) from None

    async def _explain(self, reply: aiohttp.ClientResponse, path: str) -> EngineFailure:
        status, body = reply.status, (await reply.read())[:300].decode(errors="replace")
        if status in (401, 403):
            problem = "refuses the key in" if self._has_key else "needs a key. Set"
            return self.unavailable(f"{problem} {_KEY_SETTING}")
        if status in (429, 503):
            state = f"is loading its model, or overloaded (HTTP {status})"
            pause = reply.headers.get("Retry-After", "")
            seconds = int(pause) if re.fullmatch(r"[0-9]{1,4}", pause) else 1
            return EngineBusy(self.message(state), retry_after=seconds)
        if status in (502, 504):
            return self.unavailable(f"is out of its gateway's reach (HTTP {status})")
        return self.refusal(f"answered {path} with HTTP {status}", status=status, body=body)

    def _parse(self, data: bytes, shape: type[Reply], path: str) -> Reply:
        with suppress(ValueError, ValidationError):
            reply = json.loads(data.decode(errors="replace"))
            if isinstance(reply, dict) and reply.get("error"):
                problem = f"reported an error during {path}. Its own log says which"
                raise self.refusal(problem, body=json.dumps(reply["error"])[:300])
            return shape.model_validate(reply)
        raise self.refusal(f"answered {path} with something other than the expected JSON")


def _why_unreachable(cause: BaseException | None) -> str:
    match cause:
        case ssl.SSLCertVerificationError():
            return "has a certificate that is not trusted. Check its name, or give --upstream-ca"
        case ssl.SSLError():
            return "does not speak TLS. Should its URL begin with http://?"
        case socket.gaierror() | UnicodeError():
            return "has a name that does not resolve"
        case TimeoutError():
            return "is not answering"
    return "is down, or still starting"


def _root_of(url: str) -> str:
    """Check the URL and strip /v1 from it, since some of a server's routes lie beside that."""
    if any(character in url for character in "@?#"):
        # Not shown, as it probably holds a secret.
        raise SetupError(f"--upstream takes no user, password or query. Set {_KEY_SETTING}.")
    with suppress(httpx.InvalidURL, UnicodeError):
        parts = httpx.URL(url if "://" in url else f"http://{url}")
        has_port = parts.port is None or 0 < parts.port < 2**16
        if parts.scheme in ("http", "https") and parts.host and has_port:
            return str(parts).rstrip("/").removesuffix("/v1/completions").removesuffix("/v1")
    raise SetupError(f"--upstream must be a URL such as http://gpu-node:8000, not {url!r}.")


def _certificates(ca_file: Path | None) -> ssl.SSLContext:
    if ca_file is None:
        return trusted_certificates()
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        reason = "it is not in PEM form" if isinstance(error, ssl.SSLError) else error.strerror
        raise SetupError(f"Cannot use {ca_file} as the upstream's CA: {reason}.") from None

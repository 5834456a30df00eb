"""Tells the server's owner from other callers who send no key."""

import asyncio
import re
from ipaddress import ip_address

from starlette.datastructures import Headers
from starlette.types import Scope

from copilot_proxy.access.identity import OWNER, Identity
from copilot_proxy.access.peers import Address, Peer, find_peer

MAX_CONNECTIONS_KEPT = 1024

_FORWARDING_HEADERS = "forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-real-ip"
_HOST = re.compile(r"\[?(?P<name>.*?)\]?(?::(?P<port>\d+))?")
_LOCAL_NAME = re.compile(r"([\w-]+\.)*localhost\.?|127\.[\d.]+|::1?|0\.0\.0\.0")


class KeylessCallers:
    def __init__(self) -> None:
        self._peers: dict[Address, tuple[Address, Peer]] = {}

    async def identify(self, scope: Scope, headers: Headers) -> Identity:
        """Return the owner, or a stranger who is kept apart by address and account."""
        client, server = scope.get("client") or ("", 0), scope.get("server") or ("", 0)
        if not _is_on_this_machine(client, server) or _is_forwarded(headers, server):
            return Identity(f"address {client[0]}")
        peer = await self._peer_of(client, server)
        return OWNER if peer.is_owner else Identity(f"account {peer.uid}")

    async def _peer_of(self, client: Address, server: Address) -> Peer:
        # Another account may get the same port later, so an equal address is not enough. uvicorn
        # passes the very same object with each request of one connection.
        known = self._peers.get(client)
        if known is None or known[0] is not client:
            known = self._peers[client] = client, await asyncio.to_thread(find_peer, client, server)
            if len(self._peers) > MAX_CONNECTIONS_KEPT:
                del self._peers[next(iter(self._peers))]
        return known[1]


def _is_on_this_machine(client: Address, server: Address) -> bool:
    try:
        return ip_address(client[0]).is_loopback or client[0] == server[0]
    except ValueError:  # a Unix socket, or an ASGI client in this process
        return False


def _is_forwarded(headers: Headers, server: Address) -> bool:
    """A proxy or tunnel adds a header, or was asked under a name or port that is not ours."""
    host = _HOST.fullmatch(headers.get("host", "localhost").lower())
    is_direct = (
        host
        and host["port"] in (None, str(server[1]))
        and (host["name"] == server[0] or _LOCAL_NAME.fullmatch(host["name"]))
    )
    return not is_direct or any(name in headers for name in _FORWARDING_HEADERS)

"""Finds the account at the other end of a connection. Any account can connect to loopback."""

import os
import socket
import struct
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from ipaddress import ip_address
from itertools import chain
from typing import NamedTuple

import psutil

Address = tuple[str, int]

# These programs connect on behalf of other people, under the account that runs them.
RELAYS = frozenset(
    {"ssh", "sshd", "sshd-session", "dropbear", "plink", "socat", "ncat", "nc", "stunnel"}
    | {"nginx", "caddy", "haproxy", "traefik", "httpd", "apache2", "envoy", "kubectl"}
    | {"ngrok", "cloudflared", "tailscaled", "frpc", "devtunnel", "code-tunnel"}
    | {"docker-proxy", "com.docker.backend", "vpnkit", "gvproxy", "wslrelay"}
    | {"rootlessport", "rootlesskit", "slirp4netns", "pasta", "pasta.avx2", "passt", "passt.avx2"}
)

# From linux/sock_diag.h and linux/inet_diag.h.
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, _TCP_ESTABLISHED = 4, 20, 1, 1
_HEADER = struct.Struct("=IHHII")  # nlmsghdr: length, type, flags, sequence, port id
_QUERY = struct.Struct("=BBxxI36sI8s")  # inet_diag_req_v2: family, protocol, states, socket id
_ENDS = struct.Struct("!HH16s16s")  # the start of inet_diag_sockid
_REPLY = struct.Struct("=64xII")  # the end of inet_diag_msg: uid, inode
_ANY_COOKIE = b"\xff" * 8

# Editors connect again and again, so the processes that were found last are tried first.
_recent_pids: deque[int] = deque(maxlen=4)


class Peer(NamedTuple):
    is_owner: bool  # a program of the server's own account, and no relay
    uid: int | None = None  # if the system tells it


def find_peer(client: Address, server: Address) -> Peer:
    """Identify the program that holds the client's socket. If in doubt, it is not the owner's."""
    if sys.platform == "linux":
        with suppress(OSError):  # sandboxes and WSL 1 have no sock_diag
            uid, inode = _ask_kernel(client, server)
            is_own = uid == os.geteuid() and _is_held_by_owner(lambda pid: _has_inode(pid, inode))
            return Peer(is_own, uid)
    return Peer(_is_held_by_owner(lambda pid: _has_connection(pid, client, server)))


def _is_held_by_owner(holds_socket: Callable[[int], bool]) -> bool:
    for pid in chain(tuple(_recent_pids), _newest_pids()):
        with suppress(OSError, psutil.Error):
            if holds_socket(pid):
                if pid not in _recent_pids:
                    _recent_pids.appendleft(pid)
                return psutil.Process(pid).name().lower().removesuffix(".exe") not in RELAYS
    return False


def _newest_pids() -> Iterator[int]:
    yield from reversed(psutil.pids())


def _ask_kernel(client: Address, server: Address) -> tuple[int | None, int]:
    """Return the uid and inode of the client's socket. Reading /proc/net/tcp takes milliseconds."""
    source, target = (_packed(host) for host, _ in (client, server))
    family = socket.AF_INET if len(source) == 4 else socket.AF_INET6
    ends = _ENDS.pack(client[1], server[1], source, target)
    query = _QUERY.pack(family, socket.IPPROTO_TCP, 1 << _TCP_ESTABLISHED, ends, 0, _ANY_COOKIE)
    header = _HEADER.pack(_HEADER.size + len(query), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as netlink:
        netlink.send(header + query)
        reply = netlink.recv(4096)
    if _HEADER.unpack_from(reply)[1] != _SOCK_DIAG_BY_FAMILY:
        raise OSError("The kernel did not describe the socket.")
    uid, inode = _REPLY.unpack_from(reply, _HEADER.size)
    # A socket that its program has closed has no inode, and reads as root's.
    return uid if inode else None, inode


def _packed(host: str) -> bytes:
    address = ip_address(host)
    return (getattr(address, "ipv4_mapped", None) or address).packed


def _has_inode(pid: int, inode: int) -> bool:
    folder, wanted = f"/proc/{pid}/fd/", f"socket:[{inode}]"
    for descriptor in reversed(os.listdir(folder)):  # noqa: PTH208 (Path would triple the time)
        with suppress(FileNotFoundError):
            if os.readlink(folder + descriptor) == wanted:  # noqa: PTH115
                return True
    return False


def _has_connection(pid: int, client: Address, server: Address) -> bool:
    def is_same(end: Address | tuple[()], other: Address) -> bool:
        return len(end) == 2 and end[1] == other[1] and _packed(end[0]) == _packed(other[0])

    process = psutil.Process(pid)
    return process.username() == psutil.Process().username() and any(
        is_same(each.laddr, client) and is_same(each.raddr, server)
        for each in process.net_connections("tcp")
    )

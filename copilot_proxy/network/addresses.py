"""Who can reach an address."""

import re
import socket
from ipaddress import ip_address
from typing import NoReturn

from copilot_proxy.errors import SetupError

OWNER_TOKEN_HEADER = "X-Owner-Token"


def local_url(host: str, port: int) -> str:
    """Return the URL at which this machine reaches a server that listens on `host`."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def is_loopback(host: str) -> bool:
    """Whether the host is spelled as a loopback address. No name is looked up."""
    return bool(re.fullmatch(r"localhost|127(\.\d+){3}|::1|0\.0\.0\.0", host))


def is_beyond_loopback(host: str) -> bool:
    try:
        addresses = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return False  # nothing can listen there, and the attempt will say why
    return not all(ip_address(address[0]).is_loopback for *_, address in addresses)


def refuse_open_access(host: str) -> NoReturn:
    raise SetupError(
        f"On {host}, anyone who can reach this machine could use the server. Make a key with "
        "`copilot-proxy keys add NAME`, or pass --allow-anonymous to let everyone in."
    )

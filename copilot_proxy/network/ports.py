"""Takes the API's address, or says why it cannot be had."""

import errno
import os
import socket
import sys

from copilot_proxy.errors import SetupError

AIRPLAY_PORT = 5000  # also our default, as it was FauxPilot's


class PortNeedsRoot(SetupError):
    """The port is a privileged one. Docker's daemon can still publish on it."""


def bind(host: str, port: int) -> socket.socket:
    try:
        addresses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        # For a name with both kinds of address, IPv4 is the one that every editor reaches.
        family, kind, protocol, _, address = min(addresses, key=lambda entry: entry[0])
        listener = socket.socket(family, kind, protocol)
        try:
            if os.name == "posix":  # on Windows this option would share a port that is in use
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            elif sys.platform == "win32":  # or another account could bind over us
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_EXCLUSIVEADDRUSE, 1)
            listener.bind(address)
        except OSError:
            listener.close()
            raise
    except UnicodeError:
        raise SetupError(f"{host!r} is not a host name. Try --host 127.0.0.1.") from None
    except OSError as error:
        raise cannot_listen(host, port, error) from None
    return listener


def require_free_port(host: str, port: int) -> None:
    bind(host, port).close()


def avoid_airplay(host: str, default_port: int) -> int:
    """Return the port for a user who has named none: on a Mac, the next one if it is taken."""
    if sys.platform == "darwin" and default_port == AIRPLAY_PORT:
        try:
            require_free_port(host, default_port)
        except SetupError:
            return default_port + 1
    return default_port


def own_address(host: str) -> str:
    """The IP address that a name for this machine stands for. Any other name is an error."""
    with bind(host, 0) as probe:
        return str(probe.getsockname()[0])


def cannot_listen(host: str, port: int, error: OSError) -> SetupError:
    if error.errno == errno.EADDRINUSE:
        airplay = sys.platform == "darwin" and port == AIRPLAY_PORT
        return SetupError(
            f"Port {port} is in use{' (on a Mac, often by AirPlay Receiver)' if airplay else ''}. "
            "Stop what holds it (`copilot-proxy stop`, if it is a server of yours), "
            "or choose another with --port or COPILOT_PROXY_PORT."
        )
    if error.errno == errno.EACCES:
        return PortNeedsRoot(f"Port {port} needs root. Choose one above 1023 with --port.")
    return SetupError(
        f"Cannot listen on {host}: {error.strerror}. "
        "Give --host an address of this machine, such as 127.0.0.1."
    )

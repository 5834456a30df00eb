"""Chooses the proxy for a URL, from the usual variables or the system's settings.

httpx fails on an IPv6 address or range in NO_PROXY, and urllib overlooks them.
"""

import urllib.request
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

from converter.errors import DownloadError

# GNOME writes socks://. Under all three names, it is the proxy that looks up the host.
_SOCKS_5 = "socks", "socks5", "socks5h"


def proxy_for(url: str) -> str | None:
    """Return an http, https or socks5 URL, or None to connect directly."""
    target, proxies = urlsplit(url), urllib.request.getproxies()
    proxy, host = proxies.get(target.scheme) or proxies.get("all"), target.hostname or ""
    exceptions = proxies.get("no", "").lower().replace(",", " ").split()
    if not proxy or any(_covers(entry, host, target.port) for entry in exceptions):
        return None
    if urllib.request.proxy_bypass(host):  # the exceptions in macOS's and Windows' settings
        return None
    try:
        parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        if parts.scheme in _SOCKS_5 and parts.hostname:
            netloc = parts.netloc if parts.port else f"{parts.netloc}:1080"
            return f"socks5://{netloc}"
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.geturl()
    except ValueError:
        pass
    # The value is not shown, as it may hold a password.
    raise DownloadError(
        f"{target.scheme.upper()}_PROXY or ALL_PROXY must look like http://HOST:PORT, "
        "https://HOST:PORT or socks5://HOST:PORT"
    )


def _covers(entry: str, host: str, port: int | None) -> bool:
    """Whether an entry of NO_PROXY names the host, its domain, or a range that holds it."""
    name = entry.rpartition("://")[2]
    if name.count(":") == 1 or "]:" in name:
        name = name.removesuffix(f":{port}")
    try:
        network = ip_network(name.replace("[", "").replace("]", ""), strict=False)
        return ip_address(host) in network
    except ValueError:
        return name == "*" or f".{host}".endswith(f".{name.lstrip('*.')}")

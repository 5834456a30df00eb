"""Decides who a caller is, and lets them in or not. A route needs a key unless listed here."""

import re
from hmac import compare_digest
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from copilot_proxy.access.identity import OWNER, STRANGER, Identity
from copilot_proxy.access.policy import Policy
from copilot_proxy.api.middleware.keyless import KeylessCallers
from copilot_proxy.api.middleware.limits import OpenRequests, RateLimiter
from copilot_proxy.errors import Busy, Forbidden, RateLimited, Unauthorized, Unavailable
from copilot_proxy.network.addresses import OWNER_TOKEN_HEADER

_OPEN_PAGES = re.compile(
    r"/|/assets/.*|/docs|/openapi\.json|/health"
    r"|/_ping|/copilot_internal/(v2/token|user)"  # Copilot's start-up, which gets placeholders
)
_REPORTS = re.compile(r"/telemetry|/v1/events")  # a stranger's are answered, and dropped
OPEN_ROUTES = {"GET": _OPEN_PAGES, "HEAD": _OPEN_PAGES, "POST": _REPORTS}

_KEY_IN_URL = re.compile(r"/key/([^/]*)(?=/|$)")

# Schemes that no web page can have.
EDITOR_ORIGINS = r"vscode-(file|webview)://[\w.-]+"
# No site can point one of these at an address of its choice.
_FIXED_HOSTS = re.compile(r"[\d.]+|\[[\da-f:.]+\]|([\w-]+\.)*localhost\.?|host\.docker\.internal")
# Nor one of these, unless it is on the local network already.
_LAN_HOSTS = re.compile(r"[\w-]+|[\w.-]+\.(local|internal|home\.arpa)")
_PORT = re.compile(r":\d*$")


class Guard:
    def __init__(self, app: ASGIApp, policy: Policy) -> None:
        self._app = app
        self._policy = policy
        self._hosts = {policy.host.lower(), *(urlsplit(o).hostname for o in policy.allowed_origins)}
        self._keyless = KeylessCallers()
        self._rates = RateLimiter()
        self._open_requests = OpenRequests(policy.max_requests)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        method, headers = scope["method"], Headers(scope=scope)
        key_in_url, path = _split_base_url(scope)
        if headers.get("x-forwarded-proto") == "https":
            # Believed from anyone: it only keeps the caller's own key out of an http:// URL.
            scope["scheme"] = "https"
        is_open = not needs_key(method, path)
        identity = await self._identify(scope, headers, key_in_url, is_open=is_open)
        scope["state"]["identity"] = identity
        if is_open or method != "POST":
            await self._app(scope, receive, send)
            return
        with self._open_requests.one_more(identity.id):
            self._spend(identity, headers)
            await self._app(scope, receive, send)

    async def _identify(
        self, scope: Scope, headers: Headers, key_in_url: str, *, is_open: bool
    ) -> Identity:
        keyring, token = self._policy.keyring, headers.get(OWNER_TOKEN_HEADER, "")
        secrets = key_in_url, _bearer(headers), headers.get("api-key", "")
        if keyring is None or not keyring.is_required:
            self._refuse_other_sites(scope["method"], headers)
            # An editor has a place for a key, and none for a header of ours.
            is_owner = any(map(self._is_owners_token, (token, *secrets)))
            return OWNER if is_owner else await self._keyless.identify(scope, headers)
        if self._is_owners_token(token) and not any(secrets):
            return OWNER
        try:
            return keyring.identify(secrets)
        except (Unauthorized, Unavailable):
            if is_open:
                return STRANGER
            raise

    def _is_owners_token(self, text: str) -> bool:
        return text.isascii() and compare_digest(text, self._policy.owner_token)

    def _refuse_other_sites(self, method: str, headers: Headers) -> None:
        """Any page can make its visitor's browser POST to localhost, which `Origin` gives away.

        It can also point its own name at this machine, which `Host` gives away.
        """
        host, origin = headers.get("host", "localhost").lower(), headers.get("origin")
        if origin in self._policy.allowed_origins or re.fullmatch(EDITOR_ORIGINS, origin or ""):
            return
        # A browser names the origin of all but its GETs.
        is_browser = origin is not None or (
            method == "GET" and headers.get("user-agent", "").startswith("Mozilla/")
        )
        if not self._is_our_name(_PORT.sub("", host), is_browser=is_browser):
            raise Forbidden(
                "The Host header names another site. To use the server by this name, "
                "give it keys, or pass its URL to --allow-origin."
            )
        # Behind a proxy that rewrites Host, only the browser knows that the page is ours.
        is_own_page = headers.get("sec-fetch-site") == "same-origin"
        if origin is not None and origin.partition("://")[2] != host and not is_own_page:
            raise Forbidden("Pages from this origin may not use the server. See --allow-origin.")

    def _is_our_name(self, name: str, *, is_browser: bool) -> bool:
        if name in self._hosts or _FIXED_HOSTS.fullmatch(name):
            return True
        # Editors on a network know the server by names that it cannot guess.
        return self._policy.is_on_network and (not is_browser or bool(_LAN_HOSTS.fullmatch(name)))

    def _spend(self, caller: Identity, headers: Headers) -> None:
        limit = self._policy.rate_limit if caller.rate_limit is None else caller.rate_limit
        if not limit:
            return
        # Copilot's speculative requests have their own allowance, and no 429, which silences it.
        is_speculative = headers.get("x-copilot-speculative", "").lower() == "true"
        try:
            self._rates.spend((caller.id, is_speculative), limit)
        except RateLimited as error:
            if is_speculative:
                raise Busy(str(error), retry_after=error.retry_after) from None
            raise


def needs_key(method: str, path: str) -> bool:
    return not (method in OPEN_ROUTES and OPEN_ROUTES[method].fullmatch(path))


def _split_base_url(scope: Scope) -> tuple[str, str]:
    """Return the key in the URL, if any, and the path after it."""
    prefix = _KEY_IN_URL.match(scope["path"])
    if prefix is None:
        return "", scope["path"]
    # As the root path, it is skipped by the router and kept in the URLs that we hand back.
    scope["root_path"] = prefix[0]
    return prefix[1], scope["path"][prefix.end() :] or "/"


def _bearer(headers: Headers) -> str:
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""

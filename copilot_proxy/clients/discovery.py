"""Where the server is, what it serves, and whether it wants a key."""

import logging
import re
from typing import NamedTuple
from urllib.parse import unquote

import httpx

from copilot_proxy.access.keys import DEFAULT_KEYS_FILE
from copilot_proxy.editor_setups.setups import ANY_MODEL, KEY_PLACEHOLDER
from copilot_proxy.errors import SetupError
from copilot_proxy.network.addresses import local_url
from copilot_proxy.network.client import completions_url, http_options
from copilot_proxy.service import running
from copilot_proxy.service.control import url_for_editor
from copilot_proxy.settings import Settings, load_settings

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 3

_ROUTE = re.compile(r"(?:/key/([^/]+))?(?:/v1(?:/engines/.+)?)?/completions$")


class Server(NamedTuple):
    url: str
    key: str | None
    model: str = ANY_MODEL


def find_server(url: str | None, api_key: str | None) -> Server:
    """With no URL, the server at the address in this folder's settings, or else the user's own."""
    has_keys = False
    if url is None:
        url, has_keys = _from_settings()
    address = completions_url(url).copy_with(query=None, fragment=None)
    base, key_in_url, _ = _ROUTE.split(str(address))
    key = (api_key or unquote(key_in_url or "")).strip() or None
    place = address.netloc.decode()
    try:
        with httpx.Client(**http_options(address, key)) as http:
            reply = http.get(f"{base}/v1/models", timeout=TIMEOUT_SECONDS)
    except httpx.HTTPError as error:
        logger.warning("No answer from %s (%s). `copilot-proxy serve` starts it.", place, error)
        return Server(base, key or (KEY_PLACEHOLDER if has_keys else None))
    if reply.status_code == 401:
        if key:
            raise SetupError(f"{place} refuses this key. `copilot-proxy keys add NAME` makes one.")
        return Server(base, KEY_PLACEHOLDER)
    try:
        return Server(base, key, str(reply.json()["data"][0]["id"]))
    except (ValueError, LookupError, TypeError):
        logger.warning("%s answered %d, and named no model.", place, reply.status_code)
        return Server(base, key)


def is_found_by_editors(url: str | None) -> bool:
    """Whether `find_server` means the server that the language server finds with no --url."""
    return url is None and _url_in(load_settings({})) in (None, url_for_editor())


def _from_settings() -> tuple[str, bool]:
    settings = load_settings({})
    url = _url_in(settings) or url_for_editor()
    if url.endswith(":0") or not (settings.port or running.find_server()):
        raise SetupError("The server takes any free port, so start it first, or give its --url.")
    return url, bool(settings.keys_file) or DEFAULT_KEYS_FILE.parent.is_dir()


def _url_in(settings: Settings) -> str | None:
    if settings.port and settings.model_fields_set & {"host", "port", "published_on"}:
        return local_url(str(settings.published_on or settings.host), settings.port)
    return None

"""Tells the user how things stand: in a status bar where there is one, or else in a message."""

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from copilot_proxy.clients.lsp.proxy import NoSuggestions

STATUS = "copilotProxy/status"

# By HTTP status: what a status bar's button does, and what others are told to do.
_FIXES: dict[int | None, tuple[str, str]] = {
    None: ("start", "`copilot-proxy start` or `copilot-proxy serve` starts it."),
    401: ("key", "Set COPILOT_PROXY_API_KEY, or pass --api-key."),
}


class Status:
    def __init__(self, server: LanguageServer, *, has_status_bar: bool) -> None:
        self._server = server
        self._has_status_bar = has_status_bar
        self._shown: dict[str, str | None] = {}
        self._told: set[object] = set()

    def loading(self, message: str) -> None:
        self._show("loading", message)
        self.tell(message)

    def ready(self, message: str) -> None:
        if self._shown.get("state") == "loading" and not self._has_status_bar:
            self.tell(message)
        self._show("ready", message)
        # After a recovery a new outage is news. A limit that comes and goes is not.
        self._told -= _FIXES.keys()

    def failed(self, failure: NoSuggestions) -> None:
        fix, advice = _FIXES.get(failure.status, (None, ""))
        self._show("failed", f"No suggestions: {failure}", fix)
        if not self._has_status_bar:
            self.warn_once(failure.status, f"{failure} {advice}".strip())

    def warn_once(self, kind: object, cause: str) -> None:
        if kind not in self._told:
            self._told.add(kind)
            self.tell(f"No suggestions: {cause}", types.MessageType.Warning)

    def tell(self, message: str, kind: types.MessageType = types.MessageType.Info) -> None:
        self._server.window_show_message(types.ShowMessageParams(kind, message))

    def _show(self, state: str, message: str, fix: str | None = None) -> None:
        status = {"state": state, "message": message, "fix": fix}
        if self._has_status_bar and status != self._shown:
            self._server.protocol.notify(STATUS, status)
        self._shown = status

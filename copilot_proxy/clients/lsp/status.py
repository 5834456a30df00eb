"""Tells the user how things stand: in a status bar where there is one, or else in a message."""

import asyncio
from typing import NamedTuple

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from copilot_proxy.clients.lsp.proxy import NoSuggestions

STATUS = "copilotProxy/status"


class Report(NamedTuple):
    state: str
    label: str  # a word or two, for the status bar
    message: str
    fix: str | None = None  # what the status bar's button does


CONNECTING = Report("loading", "loading", "Connecting.")
SLOW = Report("slow", "waiting", "The answer is slow. It is on its way.")
FROZEN = Report(
    "failed", "not answering", "The server does not answer. `copilot-proxy restart` may help."
)

# By HTTP status: the label, the fix, and what an editor with no status bar is told to do.
_FIXES: dict[int | None, tuple[str, str | None, str]] = {
    None: ("no server", "start", "`copilot-proxy start` or `copilot-proxy serve` starts it."),
    401: ("key needed", "key", "Set COPILOT_PROXY_API_KEY, or pass --api-key."),
}


class Status:
    def __init__(self, server: LanguageServer, *, has_status_bar: bool) -> None:
        self._server = server
        self._has_status_bar = has_status_bar
        self._connection = self._shown = CONNECTING  # as an editor shows until it is told more
        self._is_starting = False
        self._delay: Report | None = None
        self._file: Report | None = None
        self._pause: Report | None = None
        self._resuming: asyncio.TimerHandle | None = None
        self._told: set[object] = set()

    @property
    def is_paused(self) -> bool:
        return self._pause is not None

    def loading(self, message: str) -> None:
        self._connection, self._is_starting = Report("loading", "loading", message), True
        self._show()
        self.tell(message)

    def ready(self, message: str) -> None:
        if self._is_starting and not self._has_status_bar:
            self.tell(message)
        self._connection, self._is_starting = Report("ready", "ready", message), False
        self._show()
        # After a recovery a new outage is news. A limit that comes and goes is not.
        self._told -= {*_FIXES, FROZEN}

    def failed(self, failure: NoSuggestions) -> None:
        label, fix, advice = _FIXES.get(failure.status, ("failed", None, ""))
        self._connection = Report("failed", label, f"No suggestions: {failure}", fix)
        self._is_starting = False
        self._show()
        self.warn_once(failure.status, f"{failure} {advice}".strip())

    def delayed(self, delay: Report | None) -> None:
        self._delay = delay
        self._show()
        if delay is FROZEN and not self._is_starting:
            self.warn_once(FROZEN, FROZEN.message)

    def off(self, subject: str, reason: str) -> None:
        """Say why the focused file gets no suggestions, until `on` is called."""
        self._file = Report("off", f"off for {subject}", f"No suggestions: {reason}")
        self._show()

    def on(self) -> None:
        self._file = None
        self._show()

    def pause(self, minutes: float | None) -> None:
        """Pause for so many minutes, or with None until the next call. 0 resumes."""
        if self._resuming:
            self._resuming.cancel()
        if minutes:
            self._resuming = asyncio.get_running_loop().call_later(60 * minutes, self.pause, 0)
        message = f"Paused{f' for {minutes:g} minutes' if minutes else ''}. No code is sent."
        self._pause = None if minutes == 0 else Report("paused", "paused", message)
        self._show()

    def warn_once(self, kind: object, cause: str) -> None:
        """Show a warning once, in an editor that has no status bar."""
        if not self._has_status_bar and kind not in self._told:
            self._told.add(kind)
            self.tell(f"No suggestions: {cause}", types.MessageType.Warning)

    def tell(self, message: str, kind: types.MessageType = types.MessageType.Info) -> None:
        self._server.window_show_message(types.ShowMessageParams(kind, message))

    def _show(self) -> None:
        delay = None if self._is_starting else self._delay
        report = self._pause or self._file or delay or self._connection
        if self._has_status_bar and report != self._shown:
            self._shown = report
            self._server.protocol.notify(STATUS, report._asdict())

"""One choice's tokens, turned into the text that may be sent."""

from bisect import bisect_left

from copilot_proxy.completion.document import Document
from copilot_proxy.completion.scores import utf8_decoder
from copilot_proxy.completion.stops import scan_for_stop
from copilot_proxy.engines.base import FinishReason, Token
from copilot_proxy.trim.rules import Draft, trim


class Choice:
    """Whole characters only, nothing of a stop string, and for an editor only what fits."""

    def __init__(self, document: Document) -> None:
        self.finish_reason: FinishReason | None = None
        self._document = document
        self._decoder = utf8_decoder()
        self._written = ""  # by the model, short of any stop
        self._held = ""  # follows that, and may begin a stop
        self._shown = ""  # the start of what was written
        self._is_behind = False  # more was written since
        self._tokens: list[Token] = []
        self._offsets: list[int] = []

    @property
    def text(self) -> str:
        """Only ever grows."""
        text, document = self._shown, self._document
        if self.finish_reason and text and document.cursor and document.cursor.inserts_lines:
            text += "" if scan_for_stop(text, "\n", document.stops).stopped else "\n"
        return text.replace("\n", document.line_end)

    @property
    def num_tokens(self) -> int:
        """The tokens that begin in the text; those of a stop string are not the user's."""
        if self.finish_reason == "length":
            return len(self._tokens)
        return bisect_left(self._offsets, len(self._shown))

    def tokens(self, start: int = 0) -> list[tuple[Token, int]]:
        """The counted tokens from `start` on, each with its offset in the text."""
        return [(self._tokens[i], self._offsets[i]) for i in range(start, self.num_tokens)]

    def add(self, token: Token, *, is_followed: bool = False) -> None:
        """If the next token is already in hand, trimming waits for it."""
        self._tokens.append(token)
        self._offsets.append(len(self._written) + len(self._held))
        text = self._decoder.decode(token.data)
        if self._document.cursor:
            text = text.replace("\r", "")
        scan = scan_for_stop(self._held, text, self._document.stops)
        self._written += scan.emit
        self._held = scan.held
        self._is_behind = True
        if scan.stopped or not is_followed:
            self._show("stop" if scan.stopped else None)

    def finish(self, reason: FinishReason) -> None:
        if self._is_behind:
            self._show(None)
        if self.finish_reason:
            return
        # A character that max_tokens cut in two stays in the decoder: half of one is of no use.
        self._written += self._held
        self._show(reason)

    def _show(self, reason: FinishReason | None) -> None:
        draft = Draft(self._written, is_over=reason is not None)
        if cursor := self._document.cursor:
            draft = trim(cursor, draft)
        self._shown, self._is_behind = draft.text, False
        if draft.is_over:
            was_cut = self._written[len(draft.text) :].strip()
            self.finish_reason = "stop" if was_cut or reason is None else reason

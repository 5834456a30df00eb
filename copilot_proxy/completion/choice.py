"""Turns one choice's tokens into the text that may be sent."""

import codecs
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from copilot_proxy.completion.confidence import (
    CAUTION_WHEN_PASSED_OVER,
    PlacedToken,
    Written,
    sure_part,
)
from copilot_proxy.completion.document import Document
from copilot_proxy.engines.base import FinishReason, Job, PromptRead, Token
from copilot_proxy.prompt.layout import Prompt
from copilot_proxy.sessions.generation import Step
from copilot_proxy.sessions.ghost import GhostText
from copilot_proxy.trim.indents import with_indents_of_file
from copilot_proxy.trim.rules import Draft, trim


def utf8_decoder() -> codecs.IncrementalDecoder:
    return codecs.getincrementaldecoder("utf-8")(errors="replace")


class Choice:
    """Decodes tokens into whole characters, ends at a stop string, and trims for an editor."""

    def __init__(
        self,
        document: Document,
        prompt: Prompt,
        job: Job,
        min_confidence: float = 0.0,
        ghost: GhostText | None = None,
        pieces: Sequence[bytes] = (),
    ) -> None:
        self.document, self.prompt, self.job = document, prompt, job
        self.min_confidence = min_confidence
        self._options = min_confidence, job.stops, job.max_new_tokens, job.sampling
        self._promised = ghost.rest_at(prompt.shown, self._options) if ghost else ""
        self._was_passed_over = ghost is not None and self._promised != ghost.text
        self._pieces = pieces
        self.finish_reason: FinishReason | None = None
        self.has_next_piece = False  # it ended before the model did, so a Tab may ask for more
        self.prefill: PromptRead | None = None
        self.earlier_prompt: Prompt | None = None
        self._decoder = utf8_decoder()
        self._written = ""  # the model's text, up to any stop string
        self._held = ""  # follows that, and may be the start of a stop string
        self._shown = ""  # the part of the written text that may be sent
        self.num_replaced = 0  # characters after the cursor that the text replaces
        self._tokens: list[PlacedToken] = []
        self._num_characters_sent = self._num_tokens_sent = 0

    @property
    def text(self) -> str:
        """The text that may be sent. Later tokens only add to it."""
        text, document = self._shown, self.document
        if document.cursor:
            text = with_indents_of_file(document.cursor, text)
        if self.finish_reason and text and document.cursor and document.cursor.inserts_lines:
            text += "" if scan_for_stop(text, "\n", document.stops).stopped else "\n"
        return text.replace("\n", document.line_end)

    @property
    def num_tokens(self) -> int:
        """The number of tokens that begin in the text, which leaves out those of a stop string."""
        if self.finish_reason == "length":
            return len(self._tokens)
        return bisect_left(self._tokens, len(self._shown), key=lambda placed: placed[1])

    @property
    def num_read(self) -> int:
        return len(self._tokens)

    @property
    def tokens(self) -> list[PlacedToken]:
        return self._tokens[: self.num_tokens]

    def as_ghost(self) -> GhostText | None:
        shown, is_sent = self.prompt.shown, self.finish_reason and self._is_scored
        return GhostText(shown, self._options, self._shown) if shown and is_sent else None

    def add(self, step: Step) -> None:
        self.prefill, self.earlier_prompt = step.prefill, step.earlier_prompt
        # Low confidence may end the text at any token, and trimming must not see past that one.
        for tokens in [[token] for token in step.tokens] if self.min_confidence else [step.tokens]:
            if tokens and not self.finish_reason:
                self._show("stop" if any(map(self._write, tokens)) else None)
        if step.finish_reason and not self.finish_reason:
            # A character that max_tokens cut in two stays in the decoder: half is of no use.
            self._written += self._held
            self._show(step.finish_reason)
        if step.is_overdue and self._is_scored and self._shown and not self.finish_reason:
            self.finish_reason, self.has_next_piece = "stop", True

    def take_unsent(self) -> tuple[str, list[PlacedToken]]:
        """Return the text that has been added since the last call, with its tokens."""
        text = self.text[self._num_characters_sent :]
        if not text and not self.finish_reason:
            return "", []
        tokens = self._tokens[self._num_tokens_sent : self.num_tokens]
        self._num_characters_sent += len(text)
        self._num_tokens_sent += len(tokens)
        return text, tokens

    @property
    def _is_scored(self) -> bool:
        return bool(self.min_confidence and self._tokens and self._tokens[0][0].score)

    def _write(self, token: Token) -> bool:
        """Append a token's text, and return whether it completes a stop string."""
        self._tokens.append((token, len(self._written) + len(self._held)))
        text = self._decoder.decode(token.data)
        if self.document.cursor:
            text = text.replace("\r", "")
        scan = scan_for_stop(self._held, text, self.document.stops)
        self._written += scan.emit
        self._held = scan.held
        return scan.stopped

    def _show(self, reason: FinishReason | None) -> None:
        draft = Draft(self._written, is_over=reason is not None)
        if cursor := self.document.cursor:
            draft = trim(cursor, draft)
        if self._is_scored:
            sure = self._sure_part(draft, is_cut_off=reason == "length")
            self.has_next_piece, draft = sure.is_over and not draft.is_over, sure
        self._shown, self.num_replaced = draft.text, draft.num_replaced
        if draft.is_over:
            was_cut = self._written[len(draft.text) :].strip()
            self.finish_reason = "stop" if was_cut or reason is None else reason

    def _sure_part(self, draft: Draft, *, is_cut_off: bool) -> Draft:
        cursor, limit = self.document.cursor, self.min_confidence
        written = Written(self._written + self._held, self._tokens, self._pieces)
        # A ghost text never grows while it is typed through: each change costs another glance.
        if self._promised and draft.text.startswith(self._promised):
            promised = draft.end_at(len(self._promised))
            if not self._was_passed_over:
                return promised
            surest = sure_part(promised, written, cursor, limit, CAUTION_WHEN_PASSED_OVER)
            return promised.end_at(len(surest.text or promised.text))
        if self._promised and self._promised.startswith(draft.text) and not draft.is_over:
            return draft.hold_from(0)
        whole = Draft(draft.text, draft.is_over and not is_cut_off)  # max_tokens may split a name
        sure = sure_part(whole, written, cursor, limit)
        is_holding = not draft.is_over and written.text[len(draft.text) :].strip()
        if cursor and sure.is_over and is_holding:
            # The rules hold back some text until its line is whole, which now it never will be.
            rest = sure_part(Draft(self._written, False), written, cursor, limit)
            settled = trim(cursor, Draft(rest.text, is_over=True, is_piece=True))
            if len(settled.text) > len(sure.text):
                draft, sure = settled, sure_part(settled, written, cursor, limit)
        return Draft(sure.text, sure.is_over or draft.is_over, draft.replaced_at)


class Scan(NamedTuple):
    emit: str  # safe to send now
    held: str  # may begin a stop string: pass it back in, or send it when the stream ends
    stopped: bool


def scan_for_stop(held: str, chunk: str, stops: Sequence[str]) -> Scan:
    text = held + chunk
    # The stop that ends first wins, since no other rule is blind to where the chunks are cut.
    matches = [(start + len(stop), start) for stop in stops if (start := text.find(stop)) >= 0]
    if matches:
        return Scan(text[: min(matches)[1]], "", stopped=True)
    for start in range(len(text)):
        tail = text[start:]
        if any(stop.startswith(tail) for stop in stops):
            return Scan(text[:start], tail, stopped=False)
    return Scan(text, "", stopped=False)

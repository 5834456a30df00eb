"""Turns a suggestion into ghost text, or into an entry of the completion menu."""

import re
from dataclasses import dataclass

from lsprotocol import types

from copilot_proxy.clients.lsp.positions import Sides, count_units
from copilot_proxy.clients.lsp.proxy import Suggestion

ACCEPTED = "copilotProxy.accepted"
MAX_WORD_LENGTH = 100

_LAST_WORD = re.compile(r"\w*\Z")


@dataclass(frozen=True, slots=True, kw_only=True)
class InsertionPoint:
    position: types.Position
    sides: Sides
    encoding: str
    line_end: str


def ghost_text(
    suggestion: Suggestion, cursor: InsertionPoint, selected: types.SelectedCompletionInfo | None
) -> types.InlineCompletionItem:
    """While VS Code's menu is open, it shows only what goes on from the entry that is selected."""
    start, lead = (selected.range.start, selected.text) if selected else (cursor.position, "")
    return types.InlineCompletionItem(
        lead + suggestion.text.replace("\n", cursor.line_end),
        range=types.Range(start, _end(suggestion, cursor)),
        command=types.Command("Count as accepted", ACCEPTED, arguments=list(suggestion.identity)),
    )


def menu_entry(suggestion: Suggestion, cursor: InsertionPoint) -> types.CompletionItem:
    """Start the entry with the word at the cursor: a menu shows only what matches that word."""
    word = _LAST_WORD.findall(cursor.sides.prefix[-MAX_WORD_LENGTH:])[0]
    line, character = cursor.position.line, cursor.position.character
    start = types.Position(line, character - count_units(word, cursor.encoding))
    text = word + suggestion.text
    first, *others = text.strip().split("\n")
    return types.CompletionItem(
        first + (" …" if others else ""),
        kind=types.CompletionItemKind.Text,
        detail="copilot-proxy",
        documentation=text if others else None,
        filter_text=first,
        insert_text_mode=types.InsertTextMode.AsIs,
        text_edit=types.TextEdit(
            types.Range(start, _end(suggestion, cursor)), text.replace("\n", cursor.line_end)
        ),
    )


def _end(suggestion: Suggestion, cursor: InsertionPoint) -> types.Position:
    replaced = count_units(cursor.sides.suffix[: suggestion.num_replaced], cursor.encoding)
    return types.Position(cursor.position.line, cursor.position.character + replaced)

"""Takes a word or a line from a suggestion, and finds what is left of it."""

import re
from typing import Literal, NamedTuple

from copilot_proxy.clients.lsp.positions import Sides
from copilot_proxy.clients.lsp.proxy import Suggestion

Amount = Literal["word", "line", "all"]

_CLOSERS = ")]}\"'`"
_PARTS = {
    # Three quotes are one word: a part of them would open or close another string.
    "word": re.compile(r"""\s*(?:\w+|(["'`])\1*|\S|\Z)"""),
    "line": re.compile(r"\s*.*"),
    "all": re.compile(r".*", re.S),
}


class OnScreen(NamedTuple):
    """The suggestions that the editor was given last, and the text that they were for."""

    uri: str
    sides: Sides
    suggestions: list[Suggestion]

    def rests_at(self, uri: str, sides: Sides) -> list[Suggestion]:
        """Return what is left of each suggestion whose start is all that has been added since."""
        prefix, suffix = self.sides
        if not (uri == self.uri and sides.prefix.startswith(prefix)):
            return []
        added, num_passed = sides.prefix[len(prefix) :], len(suffix) - len(sides.suffix)
        # The editor may have stepped over closers, or have added some of its own.
        closers = sides.suffix[: max(-num_passed, 0)]
        if closers.strip(_CLOSERS) or not suffix.endswith(sides.suffix[len(closers) :]):
            return []
        return [
            each._replace(text=rest, num_replaced=each.num_replaced - num_passed)
            for each in self.suggestions
            if each.text.startswith(added)
            and (rest := each.text[len(added) :])
            and num_passed <= each.num_replaced
            and set(closers) <= set(rest)
        ]


def first_part(suggestion: Suggestion, suffix: str, amount: Amount) -> Suggestion:
    """Return a suggestion's start. It replaces only the closers that it repeats."""
    text, replaced = suggestion.text, suffix[: suggestion.num_replaced]
    part = next(_PARTS[amount].finditer(text))[0]
    if part == text:
        return suggestion
    num_passed = depth = 0
    for character in part:
        if not depth and replaced.startswith(character, num_passed):
            num_passed += 1
        else:
            depth = max(depth + (character in "([{") - (character in ")]}"), 0)
    return suggestion._replace(text=part, num_replaced=num_passed)

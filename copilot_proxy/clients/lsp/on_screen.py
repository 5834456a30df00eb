"""Finds what is left of a suggestion once its start has been typed or accepted."""

from typing import NamedTuple

from copilot_proxy.clients.lsp.positions import Sides
from copilot_proxy.clients.lsp.proxy import Suggestion

_CLOSERS = ")]}\"'`"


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

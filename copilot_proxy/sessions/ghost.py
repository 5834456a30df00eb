"""The suggestion that an editor was last sent."""

from typing import NamedTuple

from copilot_proxy.prompt.layout import Parts


class GhostText(NamedTuple):
    shown: Parts  # what the model saw
    options: object  # those that decided where the text ends
    text: str

    def rest_at(self, shown: Parts | None, options: object) -> str:
        """Return what is left of the text if the user has only typed into it, and else nothing."""
        if not (shown and options == self.options and shown.continues(self.shown)):
            return ""
        typed = shown.prefix[len(self.shown.prefix) :]
        rest = self.text[len(typed) :]
        return rest if self.text.startswith(typed) and rest.strip() else ""

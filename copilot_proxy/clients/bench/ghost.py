"""Models one line being typed, and the ghost text beside it, with no clock or server."""

SHORTEST_TAB = 2  # characters; a Tab for one saves nothing


class GhostLine:
    def __init__(self, text: str) -> None:
        self.text = text
        self.cursor = 0
        self._predicted = ""  # the line as it would be after a Tab
        self._verdicts: dict[str, bool] = {}

    @property
    def is_finished(self) -> bool:
        return self.cursor == len(self.text)

    @property
    def ghost(self) -> str:
        """The ghost text, which stays for as long as the typing agrees with it."""
        agrees = self._predicted.startswith(self.text[: self.cursor])
        return self._predicted[self.cursor :] if agrees else ""

    @property
    def verdicts(self) -> list[bool]:
        """Whether each distinct ghost text was right. One that is typed through counts once."""
        return list(self._verdicts.values())

    def show(self, answer: str, asked_at: int) -> None:
        """Show an answer. One for an earlier cursor counts if the typing since agrees with it."""
        self._predicted = self.text[:asked_at] + answer.partition("\n")[0].rstrip()
        is_right = self.text.startswith(self._predicted)
        if len(self.ghost) >= (SHORTEST_TAB if is_right else 1):
            self._verdicts[self._predicted] = is_right

    def press(self) -> int:
        """Press Tab if all the ghost text is right, else the next key. Return the gain."""
        ghost = self.ghost
        is_tab = len(ghost) >= SHORTEST_TAB and self.text.startswith(ghost, self.cursor)
        gain = len(ghost) if is_tab else 1
        self.cursor += gain
        return gain

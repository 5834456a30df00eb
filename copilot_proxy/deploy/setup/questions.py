"""Setup's questions. One that a flag has answered is not asked."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass

from copilot_proxy.errors import SetupError


@dataclass(frozen=True, slots=True)
class Questions:
    take_defaults: bool

    def text(self, question: str, default: str) -> str:
        if self.take_defaults:
            print(f"{question}: {default}")
            return default
        try:
            return input(f"{question} [{default}]: ").strip() or default
        except EOFError:
            if sys.stdin.isatty():
                raise SetupError("Setup was stopped. Nothing has changed.") from None
            print(default)
            return default

    def number(self, question: str, default: int, highest: int) -> int:
        while True:
            answer = self.text(question, str(default))
            if answer.isdecimal() and 1 <= int(answer) <= highest:
                return int(answer)
            self._object(f"{answer!r} is not a number from 1 to {highest}.")

    def choice(
        self, question: str, options: Mapping[str, str], default: str, *, or_other: bool = False
    ) -> str:
        """Ask for an option, by number or name. `options` maps each name to a note on it."""
        names = list(options)
        if not self.take_defaults:
            width = max(map(len, names), default=0)
            for number, (name, note) in enumerate(options.items(), 1):
                print(f"  {number:2}  {name:{width}}  {note}")
        while True:
            answer = self.text(question, default)
            if answer.isdecimal() and 1 <= int(answer) <= len(names):
                return names[int(answer) - 1]
            if known := [name for name in names if name.lower() == answer.lower()]:
                return known[0]
            if or_other and not answer.isdecimal():
                return answer
            self._object(f"{answer!r} is not a name or a number from the list.")

    def _object(self, message: str) -> None:
        # Piped answers cannot be corrected: asking again would give each to the wrong question.
        if self.take_defaults or not sys.stdin.isatty():
            raise SetupError(message)
        print(message)

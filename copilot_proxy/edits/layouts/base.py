"""Defines a rewrite, and what each layout does with one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

MARKER = re.compile(r"<\|[\w/]+\|>|<\[[\w▁-]+\]>|<filename>|</s>|^(?:<<<<<<<|>>>>>>>) ", re.M)


class Change(NamedTuple):
    """An earlier edit. Both texts are whole lines, with some unchanged ones around."""

    path: str
    old: str
    new: str
    line: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Rewrite:
    """A region of a file that a model is to write again, as the user will want it next."""

    path: str
    above: str
    region: str
    below: str
    cursor: int  # in the region
    changes: Sequence[Change]  # oldest first
    earlier_region: str = ""  # before the latest change
    block_starts: tuple[int, ...] = (0,)  # in the region, where Zeta 2.1 has its markers

    def marked(self, cursor: str) -> str:
        return self.region[: self.cursor] + cursor + self.region[self.cursor :]


class Layout(Protocol):
    stop: str  # ends a reply, unless an end token comes first
    lines_above: int  # the cursor's, in the region
    lines_below: int

    def prompt(self, task: Rewrite) -> str: ...

    def read_prompt(self, prompt: str) -> Rewrite | None: ...

    def reply(self, task: Rewrite, region: str) -> str:
        """Return what the model would write for a new region."""

    def read_reply(self, task: Rewrite, reply: str) -> str | None:
        """Return the new region, or None if the reply is not well formed."""

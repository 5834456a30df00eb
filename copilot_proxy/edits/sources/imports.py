"""Reads a file's import statements."""

import re
from dataclasses import dataclass
from functools import cached_property

from copilot_proxy.edits.files import SourceFile
from copilot_proxy.edits.history import Edit
from copilot_proxy.edits.tokens import NAME

_SCRIPT = r"""^import (?:type )?(?P<items>[^;'"]+?) from ['"](?P<module>[^'"\n]+)['"];?$"""
_STATEMENTS = {
    "python": r"^(?:from (?P<module>[\w.]+) )?import (?P<items>\([^)#]*\)|[\w, ]+)$",
    **dict.fromkeys(["javascript", "typescript", "tsx"], _SCRIPT),
    "go": r'^(?:import |\t)"(?P<module>[^"\n]*/)?(?P<items>\w+)"$',
    "rust": r"^use (?P<module>[\w:]+)::(?P<items>\{[^;]*\}|\w+(?: as \w+)?);$",
    "java": r"^import (?:static )?(?P<module>[\w.]+)\.(?P<items>\w+);$",
    "kotlin": r"^import (?P<module>[\w.]+)\.(?P<items>\w+)$",
}
_ITEM = re.compile(r"[\w*](?:[\w *]|::(?=\w))*(?<! )(?![\w:])")


@dataclass(frozen=True, eq=False)
class Import:
    file: SourceFile
    statement: re.Match[str]

    @property
    def module(self) -> str:
        return self.statement["module"] or ""

    @cached_property
    def items(self) -> dict[str, re.Match[str]]:
        """Map each name that the statement binds to its item."""
        found = _ITEM.finditer(self.file.text, *self.statement.span("items"))
        return {names[-1]: item for item in found if (names := NAME.findall(item[0]))}

    @property
    def line(self) -> int:
        return self.file.text.count("\n", 0, self.statement.start())

    @property
    def lines(self) -> tuple[str, ...]:
        return tuple(self.statement[0].split("\n"))

    def edited(self, start: int, end: int, text: str) -> Edit:
        """Put `text` between two offsets of the file that lie within this statement."""
        whole, first, last = self.file.text, *self.statement.span()
        new = whole[first:start] + text + whole[end:last]
        return Edit(self.file.path, self.line, self.lines, tuple(new.split("\n")))


def imports_of(file: SourceFile) -> list[Import]:
    """Find the top-level imports that name what they bind."""
    pattern = _STATEMENTS.get(file.grammar or "", "(?!)")
    return [Import(file, statement) for statement in re.finditer(pattern, file.text, re.M)]

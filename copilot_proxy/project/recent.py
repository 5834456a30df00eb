"""Follows the lines that one editor has typed and deleted, by comparing its requests."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from copilot_proxy.access.secret_files import blank_secrets, is_secret_file
from copilot_proxy.project.search import CursorText

NUM_FILES_KEPT, NUM_LINES_KEPT = 8, 40
MOST_LINES_EDITED = 80  # a larger difference is a checkout, or another part of the file
LONGEST_LINE = 400


@dataclass(frozen=True, slots=True)
class RecentEdits:
    """Holds the latest lines, oldest first, and each file's text as the editor last sent it."""

    files: Mapping[str, str] = field(default_factory=dict)
    typed: tuple[str, ...] = ()
    deleted: tuple[str, ...] = ()

    def at(self, place: CursorText, saved: str = "") -> "RecentEdits":
        """Add what has changed in a file. The cursor's line is unfinished, so it counts as gone."""
        return self._with_text(place.path, place.lines_above + place.lines_below, saved)

    def leaving(self, place: CursorText) -> "RecentEdits":
        """Add the cursor's line, which is finished now that the cursor has moved on."""
        if place.path not in self.files:
            return self
        return self._with_text(place.path, place.prefix + place.suffix, "")

    def typed_elsewhere(self, place: CursorText) -> str:
        """Leave out the lines just above the cursor, which the model copies well by itself."""
        typed = list(self.typed)
        above = _lines(place.lines_above[-NUM_LINES_KEPT * LONGEST_LINE :])
        while typed and above and typed[-1] == above.pop():
            typed.pop()
        return "".join(f"{line}\n" for line in typed)

    def deleted_around(self, place: CursorText) -> str:
        """Of the cursor's own line, give only the part that is gone."""
        before, after = place.prefix[len(place.lines_above) :], place.suffix.partition("\n")[0]
        return "".join(
            f"{line[len(before) : len(line) - len(after)]}\n"
            if line.startswith(before) and line.endswith(after)
            else f"{line}\n"
            for line in self.deleted
        )

    def _with_text(self, path: str, text: str, saved: str) -> "RecentEdits":
        if is_secret_file(path):
            return self
        others = [item for item in self.files.items() if item[0] != path][1 - NUM_FILES_KEPT :]
        recent, new = replace(self, files=dict([*others, (path, text)])), _lines(text)
        for old in map(_lines, filter(None, (self.files.get(path), saved))):
            typed, deleted = _missing_from(old, new), _missing_from(new, old)
            if len(typed) + len(deleted) <= MOST_LINES_EDITED:
                return replace(
                    recent,
                    typed=_extended(self.typed, typed, path),
                    deleted=_extended(self.deleted, deleted, path),
                )
        return recent


def _lines(text: str) -> list[str]:
    return [line for line in text.split("\n") if line.strip() and len(line) <= LONGEST_LINE]


def _missing_from(lines: list[str], others: list[str]) -> list[str]:
    """Return the others that the lines lack, but for the edges, which a client may have cut off."""
    known = set(lines)
    shared = [number for number, line in enumerate(others) if line in known]
    if not shared:
        return others
    is_cut_below = len(others) - shared[-1] > NUM_LINES_KEPT
    between = others[shared[0] : shared[-1] if is_cut_below else None]
    return [line for line in between if line not in known]


def _extended(kept: tuple[str, ...], lines: list[str], path: str) -> tuple[str, ...]:
    added = _lines(blank_secrets(path, "\n".join(lines)))
    return (*(line for line in kept if line not in added), *added)[-NUM_LINES_KEPT:]

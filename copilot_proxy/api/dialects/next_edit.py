"""Parses Copilot's next-edit prompt into a file and a cursor, and frames the answer for it.

The prompt shows a window of a few lines to rewrite, within an area, within a part of the file.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from copilot_proxy.completion.document import MAX_SNIPPETS
from copilot_proxy.completion.request import Editor, Snippet

MAX_PROMPT_LENGTH = 2**18  # characters; Copilot sends at most 12,285 tokens

_CURSOR = "<|cursor|>"
_AREA, _WINDOW = "area_around_code_to_edit", "code_to_edit"
_TAG_LINE = re.compile(rf"^<\|/?(?:{_AREA}|{_WINDOW})\|>\n", re.M)
_LINE_NUMBERS = [re.compile(r"^\d+\| ", re.M), re.compile(r"^\d+\|", re.M)]

# Each of Copilot's models puts its own text around the window that it has rewritten.
_TAGGED = "<EDIT>\n{}\n</EDIT>"
_FRAMES = [_TAGGED, "{}", "```\n{}\n```", "H\n{}", "<|edit_intent|>high<|/edit_intent|>\n{}"]
_NO_CHANGE = "<NO_CHANGE>"


class NextEdit(NamedTuple):
    above: str
    before: str  # in the window, as is `after`
    after: str
    below: str
    editor: Editor
    frame: str

    @property
    def prefix(self) -> str:
        return self.above + self.before

    @property
    def suffix(self) -> str:
        return self.after + self.below

    @property
    def stops(self) -> tuple[str, ...]:
        """Text that Copilot would take for the end of the answer."""
        return ("</INSERT>", "</EDIT>") if self.frame == _TAGGED else ()

    def answer(self, text: str, num_replaced: int) -> str:
        if self.frame == _TAGGED:
            if not text:
                return _NO_CHANGE
            # Copilot leaves the rest of the cursor's line after an insertion's first line.
            splits_the_line = "\n" in text and self.after.partition("\n")[0]
            if not (splits_the_line or num_replaced):
                return f"<INSERT>\n{text}\n</INSERT>"
        return self.frame.format(self.before + text + self.after[num_replaced:])


def read_next_edit(messages: Sequence[str], prediction: str | None) -> NextEdit | None:
    """Parse the prompt, or return None for any other chat.

    `prediction` is the answer that would change nothing, which shows how the model frames its
    answers.
    """
    if not messages or len(prompt := messages[-1]) > MAX_PROMPT_LENGTH:
        return None
    context, area, _ = _split(prompt, _AREA)
    above, window, below = _split(area, _WINDOW)
    if window.count(_CURSOR) != 1:
        return None
    before, after = window.removesuffix("\n").split(_CURSOR)
    below = "\n" + below
    if prediction is None:
        frame = _TAGGED if any(_NO_CHANGE in message for message in messages) else None
    else:
        frame = next((f for f in _FRAMES if f.format(before + after) == prediction), None)
    if frame is None:
        return None

    others, file, _ = _split(context, "current_file_content")
    shown = above + before + after + below
    path, text = _read_file(_TAG_LINE.sub("", file).replace(_CURSOR, ""), holding=shown)
    if text.count(shown) == 1:
        top, bottom = text.split(shown)
        above, below = top + above, below + bottom
    editor = Editor(path=path, snippets=_snippets(others))
    return NextEdit(above, before, after, below, editor, frame)


def _split(text: str, tag: str) -> tuple[str, str, str]:
    """Return the lines before, inside and after the last such element. It may have none inside."""
    before, start, rest = text.rpartition(f"<|{tag}|>\n")
    inside, end, after = rest.partition(f"<|/{tag}|>")
    return (before, inside, after.removeprefix("\n")) if start and end else (text, "", "")


def _read_file(text: str, *, holding: str = "") -> Snippet:
    """Parse a file, with or without line numbers.

    `holding` is text that it is known to hold, which tells a space after a number from an indent.
    """
    heading, _, text = text.partition("\n")
    path = heading.partition("_file_path: ")[2].removesuffix(" (truncated)")
    for numbers in _LINE_NUMBERS:
        plain, count = numbers.subn("", text)
        if count == text.count("\n") and holding in plain:
            return Snippet(path, plain)
    return Snippet(path, text)


def _snippets(text: str) -> tuple[Snippet, ...]:
    """Return the recently viewed files, the latest first."""
    snippets: list[Snippet] = []
    while len(snippets) < MAX_SNIPPETS:
        text, file, _ = _split(text, "recently_viewed_code_snippet")
        if not file:
            break
        snippets.append(_read_file(file))
    return tuple(snippets)

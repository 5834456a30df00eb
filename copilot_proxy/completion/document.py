"""The user's file as it is, from whatever the editor made of it."""

from dataclasses import dataclass, field

from copilot_proxy.completion.request import CompletionRequest, Editor, Snippet
from copilot_proxy.languages.syntax import find_syntax
from copilot_proxy.prompt.layout import Surroundings
from copilot_proxy.trim.cursor import REACH, Cursor, read_cursor, within_reach

MAX_NEXT_INDENT = 256
MAX_SNIPPETS = 32
MAX_NAME_LENGTH = 256
UNNAMED_REPO = "project"


@dataclass(frozen=True, slots=True, kw_only=True)
class Document:
    prefix: str
    suffix: str | None
    stops: tuple[str, ...]
    surroundings: Surroundings = field(default_factory=Surroundings)
    cursor: Cursor | None = None  # None: the model's text is not trimmed
    line_end: str = "\n"  # for the answer; with a cursor, the model sees only line feeds


def read_document(prompt: str, request: CompletionRequest) -> Document:
    editor = request.editor
    if editor is None or request.is_untouched:
        return Document(prefix=prompt, suffix=request.suffix, stops=request.stops)
    # A cursor between the two halves of a line end is at the end of its line.
    prefix = _with_line_feeds(prompt.removesuffix("\r"))
    suffix = _restore_suffix(prefix, _with_line_feeds(request.suffix or ""), editor)
    (above, before), (after, _, below) = within_reach(prefix), suffix[:REACH].partition("\n")
    syntax = find_syntax(editor.language, editor.path, above, before + after, below)
    around = prompt[-REACH:] + (request.suffix or "")[:REACH]
    line_end = "\r\n" if 2 * around.count("\r\n") > around.count("\n") else "\n"
    return Document(
        prefix=prefix,
        suffix=suffix,
        stops=tuple(_with_line_feeds(stop).replace(line_end[0], "\n") for stop in request.stops),
        surroundings=_surroundings(editor, syntax.comment),
        cursor=read_cursor(
            prefix, suffix, syntax, next_indent=editor.next_indent, ends_blocks=editor.ends_blocks
        ),
        line_end=line_end,
    )


def _surroundings(editor: Editor, comment: str) -> Surroundings:
    def name(text: str) -> str:
        return text[-MAX_NAME_LENGTH:].strip()

    snippets = editor.snippets[:MAX_SNIPPETS]
    return Surroundings(
        comment=comment,
        repo=name(editor.repo) or UNNAMED_REPO,
        path=name(editor.path),
        snippets=tuple(Snippet(name(s.path), _with_line_feeds(s.text)) for s in snippets),
    )


def _with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n")


def _restore_suffix(prefix: str, suffix: str, editor: Editor) -> str:
    """Copilot's suffix starts at the next line's first character; it sends that line's indent."""
    if editor.next_indent is None or not suffix[:1].strip():
        return suffix
    unit = "\t" if "\n\t" in prefix[-REACH:] + suffix[:REACH] else " "
    return "\n" + unit * min(editor.next_indent, MAX_NEXT_INDENT) + suffix

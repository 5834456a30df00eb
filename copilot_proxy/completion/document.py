"""Reads a request into the file around the cursor, undoing what editors do to that text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from copilot_proxy.completion.request import CompletionRequest, Editor, Snippet
from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.errors import InvalidRequest
from copilot_proxy.languages.syntax import find_syntax
from copilot_proxy.project.context import Context
from copilot_proxy.project.counting import Counted
from copilot_proxy.project.search import CursorText
from copilot_proxy.prompt.layout import Layout, Parts, Surroundings
from copilot_proxy.trim.cursor import REACH, InsertionPoint, read_cursor, within_reach

MAX_NEXT_INDENT = 256
MAX_SNIPPETS = 32
MAX_NAME_LENGTH = 256
UNNAMED_REPO = "project"


@dataclass(frozen=True, slots=True, kw_only=True)
class Document:
    prefix: str
    content: Parts | tuple[int, ...]  # all that the model could be shown: text, or token ids
    stops: tuple[str, ...]
    is_healed: bool = False
    cursor: InsertionPoint | None = None  # None: the model's text is not trimmed
    cursor_text: CursorText | None = None  # what a project is searched by; None: it may not be
    counted: Counted | None = None  # the project's text, for counting what follows what
    retrieved: tuple[Snippet, ...] | None = None  # the project's snippets; None: not searched
    line_end: str = "\n"  # for the answer; with a cursor, the model sees only line feeds

    @property
    def snippets(self) -> Sequence[Snippet]:
        return self.content.around.snippets if isinstance(self.content, Parts) else ()

    def with_project(self, context: Context, *, uses_snippets: bool) -> "Document":
        """Add the project's counts, and its snippets of files that the editor sent none of."""
        assert isinstance(self.content, Parts)  # a project is never searched by token ids
        found = context.quotes if uses_snippets else None
        retrieved = tuple(found.snippets.values()) if found else ()
        around = self.content.around
        sent = {snippet.path for snippet in around.snippets}
        added = (snippet for snippet in retrieved if snippet.path not in sent)
        content = self.content._replace(around=around._replace(snippets=(*around.snippets, *added)))
        return replace(self, content=content, counted=context.counted, retrieved=retrieved)


def read_document(
    source: str | tuple[int, ...],
    request: CompletionRequest,
    layout: Layout,
    *,
    line_goes_last: bool = True,
) -> Document:
    if not isinstance(source, str):
        return _from_ids(source, request, layout.tokenizer)
    if request.editor and not request.is_untouched:
        return _from_editor(source, request, request.editor, layout, line_goes_last)
    return Document(
        prefix=source,
        content=Parts(source, _suffix_to_show(request.suffix, request, layout), Surroundings()),
        stops=request.stops,
        is_healed=request.max_tokens > 0 and not request.is_untouched,
        cursor_text=CursorText(_with_line_feeds(source), "")
        if _may_draw_on_project(request)
        else None,
    )


def _from_ids(ids: tuple[int, ...], request: CompletionRequest, tokenizer: Tokenizer) -> Document:
    tokenizer.check_ids(ids, param="prompt")
    if request.suffix:
        raise InvalidRequest("suffix: it needs a text prompt, not token ids.", param="suffix")
    text = tokenizer.spell(ids).decode(errors="replace")
    return Document(prefix=text, content=ids, stops=request.stops)


def _from_editor(
    text: str, request: CompletionRequest, editor: Editor, layout: Layout, line_goes_last: bool
) -> Document:
    # A cursor between the two halves of a line end is at the end of its line.
    prefix = _with_line_feeds(text.removesuffix("\r"))
    suffix = _restore_suffix(prefix, _with_line_feeds(request.suffix or ""), editor)
    (above, before), (after, _, below) = within_reach(prefix), suffix[:REACH].partition("\n")
    syntax = find_syntax(editor.language, editor.path, above, before + after, below)
    near = text[-REACH:] + (request.suffix or "")[:REACH]
    line_end = "\r\n" if 2 * near.count("\r\n") > near.count("\n") else "\n"
    around = _surroundings(editor, syntax.comment)
    place = CursorText(prefix, suffix, editor.absolute_path or around.path, editor.repo)
    return Document(
        prefix=prefix,
        content=Parts(prefix, _suffix_to_show(suffix, request, layout), around, line_goes_last),
        stops=tuple(_with_line_feeds(stop).replace(line_end[0], "\n") for stop in request.stops),
        is_healed=request.max_tokens > 0,
        cursor=read_cursor(
            prefix,
            suffix,
            syntax,
            next_indent=editor.next_indent,
            ends_blocks=editor.ends_blocks,
            may_replace=request.may_replace,
        ),
        cursor_text=place if _may_draw_on_project(request) else None,
        line_end=line_end,
    )


def _may_draw_on_project(request: CompletionRequest) -> bool:
    # Some plug-ins can add a field to their requests, but cannot name themselves.
    is_typed_in = request.identifies_editor or (request.editor and request.min_confidence)
    is_suggestion = request.max_tokens > 0 and len(request.prompts) == 1
    return bool(is_typed_in) and is_suggestion and not request.is_untouched


def _suffix_to_show(suffix: str | None, request: CompletionRequest, layout: Layout) -> str | None:
    if not layout.family.infill or (request.echo and not suffix):
        return None
    if request.echo and request.logprobs is not None:
        message = "suffix: a prompt cannot be scored (echo with logprobs) in the infill layout."
        raise InvalidRequest(message, param="suffix")
    return suffix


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
    """Put back the line end and indent that Copilot strips from the start of its suffix."""
    if editor.next_indent is None or not suffix[:1].strip():
        return suffix
    unit = "\t" if "\n\t" in prefix[-REACH:] + suffix[:REACH] else " "
    return "\n" + unit * min(editor.next_indent, MAX_NEXT_INDENT) + suffix

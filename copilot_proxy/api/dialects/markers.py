"""Parses prompts that hold a client's own infill markers, so that any model can serve them."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from copilot_proxy.completion.document import MAX_SNIPPETS
from copilot_proxy.completion.request import Editor, Snippet
from copilot_proxy.errors import InvalidRequest
from copilot_proxy.prompt.families import FAMILIES

# The markers before the prefix, before the suffix, and at the end.
_TWINNY_CODE_LLAMA = ["<PRE>", " <SUF> ", " <MID>"]
_SPELLINGS = [
    *(FAMILIES[name].infill_markers for name in ("starcoder", "santacoder", "qwen", "deepseek")),
    ["<|code_prefix|>", "<|code_suffix|>", "<|code_middle|>"],
    ["<[fim-prefix]>", "<[fim-suffix]>", "<[fim-middle]>"],
    ["<PRE> ", " <SUF>", " <MID>"],
    _TWINNY_CODE_LLAMA,
    ["[PREFIX]", "[SUFFIX]", ""],
]
# Twinny writes its first marker, then other files, then these two comments, then this file.
_TWINNY_HEADING = re.compile(
    r"\n\S{0,8} Language: .{1,40} \(([\w+#.-]{1,40})\) .{0,12}\n"
    r"\S{0,8} File uri: (\S{1,4096}) \(\1\) .{0,12}\n"
)
_FIRST_MARKER = re.compile(r"<[^<>\s]+>")
_FILE = re.compile(r"<\|file_sep\|>|<file_sep>|<\|file_separator\|>|<filename>")
_REPO = re.compile(r"<\|?repo_name\|?>(.*)")

# Zed's rewrites that `zed.py` has not read: how such a prompt begins, and what gives it away.
_REWRITES = [
    ("### Instruction:\n", "<|user_cursor_is_here|>"),
    ("<[fim-suffix]>", "<|user_cursor|>"),
    ("<|file_sep|>", "<|user_cursor|>"),
    ("<|file_sep|>", "\n<|file_sep|>updated/"),
]
NO_REWRITES = (
    "prompt: it asks for a rewrite in a layout that this server does not know. In Zed, set "
    'edit_predictions.open_ai_compatible_api.prompt_format to "star_coder".'
)


class Marked(NamedTuple):
    prefix: str
    suffix: str
    editor: Editor


def read_markers(prompt: str) -> Marked | None:
    """Parse a prompt that has a layout's shape as a whole. A marker within code is only text."""
    if marked := _read_twinny(prompt):
        return marked
    if any(prompt.startswith(start) and sign in prompt for start, sign in _REWRITES):
        raise InvalidRequest(NO_REWRITES, param="prompt")
    return _read(prompt, _SPELLINGS) or _read_repository(prompt)


def _read(prompt: str, spellings: list[list[str]]) -> Marked | None:
    for before_prefix, before_suffix, at_end in spellings:
        if not prompt.endswith(at_end) or not (at_end or prompt.lstrip().startswith(before_suffix)):
            continue
        body = prompt.removesuffix(at_end)
        prefix_at, suffix_at = body.find(before_prefix), body.find(before_suffix)
        header = body[: min(prefix_at, suffix_at)]
        if min(prefix_at, suffix_at) < 0 or not _is_header(header):
            continue
        prefix = body[prefix_at + len(before_prefix) : suffix_at if prefix_at < suffix_at else None]
        suffix = body[suffix_at + len(before_suffix) : prefix_at if suffix_at < prefix_at else None]
        return Marked(prefix, suffix, _read_header(header))
    return None


def _read_repository(prompt: str) -> Marked | None:
    """Parse a repository's files with no infill markers. The last is the one to continue."""
    start, *files = _FILE.split(prompt) if _REPO.match(prompt) else [""]
    if not files:
        return None
    path, _, prefix = files.pop().partition("\n")
    return Marked(prefix, "", _editor(start, files, path))


def _read_twinny(prompt: str) -> Marked | None:
    if not (heading := _TWINNY_HEADING.search(prompt)):
        return None
    before, after = prompt[: heading.start()], prompt[heading.end() :]
    if first := _FIRST_MARKER.match(before):
        others, start = _FILE.sub("", before[first.end() :]), first[0]
    else:
        others, marker, rest = before.partition("[SUFFIX]")
        start = marker + rest
    marked = _read(start + after, [_TWINNY_CODE_LLAMA, *_SPELLINGS])
    editor = Editor(
        language=heading[1],
        path=unquote(heading[2].rpartition("/")[2]),
        snippets=(Snippet("", others.strip()),) if others.strip() else (),
    )
    return marked and marked._replace(editor=editor)


def _is_header(text: str) -> bool:
    return not text.strip() or bool(_FILE.match(text) or _REPO.match(text))


def _read_header(header: str) -> Editor:
    start, *files = _FILE.split(header)
    path, _, text = files[-1].partition("\n") if files else ("", "", "")
    # A last file that has no text is the one that the markers continue.
    return _editor(start, files, "") if text else _editor(start, files[:-1], path)


def _editor(start: str, files: list[str], path: str) -> Editor:
    repo = _REPO.match(start)
    snippets = tuple(Snippet(*file.partition("\n")[::2]) for file in files[:MAX_SNIPPETS])
    return Editor(repo=repo[1] if repo else "", path=path, snippets=snippets)

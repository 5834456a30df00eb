"""Puts a user's text and a family's markers together as token ids."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.prompt.families import MARKER, Family

LONGEST_LINE_MOVED = 400  # characters; a file of one line must not leave the prefix empty

_FIELDS = re.compile(rf"{MARKER.pattern}|\{{(\w+)\}}|([^\[{{]+)")


class Snippet(NamedTuple):
    path: str
    text: str


class Surroundings(NamedTuple):
    """What is known of a file beyond its text: its comment mark, its names and other files."""

    comment: str = "#"
    repo: str = ""
    path: str = ""
    snippets: Sequence[Snippet] = ()


class Parts(NamedTuple):
    """The texts that a prompt is made from."""

    prefix: str
    suffix: str | None  # None asks for plain text, whatever the family
    around: Surroundings
    # An infill's prefix ends at the line's start, and the line follows the last marker. Typing then
    # only appends to the prompt, where it would make the engine prefill the suffix again.
    line_goes_last: bool = False

    def continues(self, earlier: "Parts") -> bool:
        """Whether all that has changed is that text was typed at the cursor."""
        is_same_frame = (self.suffix, self.around) == (earlier.suffix, earlier.around)
        return is_same_frame and self.prefix.startswith(earlier.prefix)


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Prompt:
    ids: tuple[int, ...]
    before_cursor: slice  # the ids of the run of text that ends at the cursor
    shown: Parts | None = None  # None if the client sent the ids
    num_dropped: tuple[int, int] = (0, 0)  # characters of the prefix and suffix that did not fit
    fuller_ids: tuple[int, ...] = ()  # of a window that would have taken too long to prefill now
    # From healing: the text that the model is to write again, and the ids without it.
    typed: bytes = b""
    backed_up_ids: tuple[int, ...] = ()


class _Text(NamedTuple):
    text: str
    field: str = ""


class Layout:
    def __init__(self, tokenizer: Tokenizer, family: Family) -> None:
        self.tokenizer = tokenizer
        self._reserved = {
            tokenizer.markers[spelling]: spelling
            for spelling in (*family.infill_markers, *family.repository_markers, *family.ends)
            if spelling in tokenizer.markers
        }
        if not all(marker in tokenizer.markers for marker in family.repository_markers):
            family = replace(family, repo="", other_file="", named_infill="")
        self.family = family
        self._infill_end_ids = tokenizer.end_ids.union(self._reserved)
        self._textless_ids = frozenset(
            i for i in tokenizer.markers.values() if not tokenizer.pieces[i]
        )

    def encode(self, text: str, *, continues: bool = False) -> list[int]:
        """Tokenize a user's text, in which the spelling of a marker is only text."""
        token_ids = self.tokenizer.encode(text, continues=continues)
        # Some vocabularies type their markers so that tokenizers match them whatever we ask.
        typed = [self._reserved[id_] for id_ in self._reserved.keys() & token_ids]
        if not typed:
            return token_ids
        last_characters = "|".join(f"(?<={re.escape(s[:-1])})(?={re.escape(s[-1])})" for s in typed)
        first, *others = re.split(last_characters, text)
        token_ids = self.tokenizer.encode(first, continues=continues)
        for part in others:
            token_ids += self.tokenizer.encode(part, continues=True)
        return token_ids

    def encode_suffix(self, text: str) -> list[int]:
        return self.encode(text, continues=True)

    def end_ids(self, prompt: Prompt, *, is_one_file: bool) -> frozenset[int]:
        is_infill = prompt.shown is not None and prompt.shown.suffix is not None
        end_ids = self._infill_end_ids if is_infill else self.tokenizer.end_ids
        # A model that begins another file, or a notebook's next cell, has left this one.
        return end_ids | self._textless_ids if is_one_file else end_ids

    def lay_out(self, shown: Parts) -> Prompt:
        ids, before_cursor = list(self.tokenizer.start_ids), slice(0)
        family = Family() if shown.suffix is None else self.family
        parts = _parts(family, shown)
        # Text between two markers is tokenized in one piece, as it was in training.
        for _, run in groupby(parts, key=type):
            items = list(run)
            texts = [item for item in items if isinstance(item, _Text)]
            ids += [self.tokenizer.markers[item] for item in items if isinstance(item, str)]
            fields, start = {text.field for text in texts}, len(ids)
            if text := "".join(text.text for text in texts):
                ids += self.encode(text, continues="prefix" not in fields)
            if fields & {"prefix", "line"}:
                before_cursor = slice(start, len(ids))
        return Prompt(ids=tuple(ids), before_cursor=before_cursor, shown=shown)


def _parts(family: Family, shown: Parts) -> Iterator[str | _Text]:
    prefix, around = shown.prefix, shown.around
    comments, template = "", family.infill or "{prefix}"
    is_named = family.named_infill and (around.path or (family.other_file and around.snippets))
    if is_named:
        template = family.named_infill
        yield from _fill(family.repo, repo=around.repo)
    for snippet in around.snippets:
        if family.other_file:
            yield from _fill(family.other_file, path=snippet.path, text=snippet.text)
        else:
            comments += _as_comment(f"{snippet.path}\n{snippet.text}", around.comment) + "\n"
    if around.path and not is_named:
        comments += _as_comment(around.path, around.comment)
    line = prefix[prefix.rfind("\n") + 1 :]
    if shown.line_goes_last and len(line) <= LONGEST_LINE_MOVED:
        template, prefix = template + "{line}", prefix[: len(prefix) - len(line)]
    texts = {"prefix": comments + prefix, "suffix": shown.suffix or "", "line": line}
    yield from _fill(template, path=around.path, **texts)


def _fill(template: str, **texts: str) -> Iterator[str | _Text]:
    for marker, name, literal in _FIELDS.findall(template):
        yield marker or _Text(texts[name] if name else literal, name)


def _as_comment(text: str, comment: str) -> str:
    return "".join(f"{comment} {line}".rstrip() + "\n" for line in text.strip("\n").split("\n"))

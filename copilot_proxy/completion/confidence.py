"""Cuts a suggestion where the model grows unsure, and withholds it where it is unwanted."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple

from copilot_proxy.completion.document import Document
from copilot_proxy.completion.request import CompletionRequest
from copilot_proxy.config.optimizations import DEFAULT_MIN_CONFIDENCE
from copilot_proxy.engines.base import Score, Token
from copilot_proxy.languages.lexer import nesting_after
from copilot_proxy.trim.cursor import InsertionPoint
from copilot_proxy.trim.rules import Draft

PlacedToken = tuple[Token, int]  # a token, and its offset in the text

# One wrong word spoils the whole suggestion, while offering it separately costs only another Tab.
# So a word's improbability is multiplied by the length of the confident text before it, counted in
# units of CHARACTERS_AT_STAKE and up to MOST_AT_STAKE characters.
CHARACTERS_AT_STAKE, MOST_AT_STAKE = 3, 12
FEWEST_KEYS_SAVED = 0.8  # on average, for a suggestion to be worth a glance
CONFIDENCE_INSIDE_A_NAME = 0.8  # to end after a part of one, such as `get_`
# Whoever types into a ghost text, and does not accept it, may have seen a fault further on. The
# stakes then count so many times over, which leaves the first word and what is all but certain.
CAUTION_WHEN_PASSED_OVER = 15

# VS Code's and Vim's names for them, and git's files.
COMMIT_MESSAGES = frozenset(
    ("scminput", "git-commit", "gitcommit", "commit_editmsg", "merge_msg", "tag_editmsg")
)

_WORD, _OPERATOR = r"[\w$]", r"[-+*/%&|^<>=!?:.]"
_INSIDE_A_NAME = re.compile(f"{_WORD}{_WORD}|{_OPERATOR}{_OPERATOR}")
_BETWEEN_PARTS_OF_A_NAME = re.compile("_[A-Za-z]|[a-z][A-Z]")
_LEAD = re.compile(r"[ -/:-@\[-`{-~]\S")  # a space or ASCII punctuation, with more after it
_SPACE_BETWEEN_WORDS = re.compile(r"\S \S")


@dataclass(frozen=True, slots=True, kw_only=True)
class SuggestionPolicy:
    """Decides which suggestions an editor gets when the user has not asked for one."""

    min_confidence: float = DEFAULT_MIN_CONFIDENCE
    quiet_in: frozenset[str] = COMMIT_MESSAGES  # languages, file names and extensions

    def min_confidence_for(self, request: CompletionRequest) -> float:
        if _is_invoked_by_user(request):
            return 0.0
        if request.min_confidence is not None:
            return request.min_confidence
        return self.min_confidence if _is_typing(request) else 0.0

    def is_quiet_in(self, language: str, path: str) -> bool:
        file = PurePosixPath(path.replace("\\", "/").lower())
        return not self.quiet_in.isdisjoint({language.lower(), file.name, file.suffix[1:]})

    def is_quiet(
        self, document: Document, request: CompletionRequest, *, was_undone: bool = False
    ) -> bool:
        editor, cursor = request.editor, document.cursor
        if not (editor and cursor and request.max_tokens) or _is_invoked_by_user(request):
            return False
        if not (request.min_confidence or _is_typing(request)):
            return False
        if self.is_quiet_in(editor.language, editor.path):
            return True
        is_in_the_way = was_undone or _is_in_an_indent(cursor) or _is_before_a_word(cursor)
        has_threshold = self.min_confidence_for(request) > 0
        return has_threshold and (is_in_the_way or _has_ended_statement(cursor))


def _is_invoked_by_user(request: CompletionRequest) -> bool:
    return request.min_confidence == 0 or request.num_candidates > 1


def _is_typing(request: CompletionRequest) -> bool:
    return request.identifies_editor and not request.is_untouched


def _is_in_an_indent(cursor: InsertionPoint) -> bool:
    """Whether the cursor is in front of a line's text, where Tab is meant to indent it."""
    return not cursor.before.strip() and bool(cursor.after or cursor.inserts_lines)


def _is_before_a_word(cursor: InsertionPoint) -> bool:
    """A dollar begins a word in `$name`, but not where it closes a formula."""
    return not cursor.is_before_closer and bool(re.match(r"\$?\w", cursor.after))


def _has_ended_statement(cursor: InsertionPoint) -> bool:
    line = cursor.before.rstrip()
    is_in_bracket = line.count("(") > line.count(")")
    return line.endswith(";") and not (cursor.after or is_in_bracket or cursor.is_in_quote)


class Written(NamedTuple):
    """All that the model has written, which may go further than the trimmed draft."""

    text: str
    tokens: Sequence[PlacedToken]
    pieces: Sequence[bytes]  # the vocabulary's, to spell a token's alternatives


def sure_part(
    draft: Draft,
    written: Written,
    cursor: InsertionPoint | None,
    min_confidence: float,
    caution: float = 1,
) -> Draft:
    """Return the start of a trimmed draft that the model is confident enough of.

    Given more tokens, it never takes back what it has returned.
    """
    if cursor and _leaves_a_finished_line(cursor, draft.text):
        return draft.end_at(0)
    limit = -math.log(min_confidence)
    sure, sure_doubt, is_worthwhile = 0, 0.0, False
    is_over = draft.is_over
    for end, doubt in _doubts(written):
        stake = caution * min(sure, MOST_AT_STAKE) / CHARACTERS_AT_STAKE if is_worthwhile else 1
        if max(doubt, (doubt - sure_doubt) * stake) > limit:
            is_over = True
            break
        is_last = draft.is_over and end >= len(draft.text)
        splits_names = doubt <= -math.log(CONFIDENCE_INSIDE_A_NAME)
        can_end = end <= len(draft.text) and _can_end_at(written.text, end, cursor, splits_names)
        if is_last or can_end:
            sure, sure_doubt = min(end, len(draft.text)), doubt
            keys_saved = len(draft.text[:sure].rstrip()) - 1
            is_worthwhile |= keys_saved * math.exp(-doubt) >= FEWEST_KEYS_SAVED
        if is_last:
            break
    return Draft(draft.text[:sure] if is_worthwhile else "", is_over)


def _doubts(written: Written) -> Iterator[tuple[int, float]]:
    """Yield positions in the text, each with minus the log of the chance that all before is right.

    They are the end of each token, and the end of the space or mark that leads one: that is often
    certain although the word is not.
    """
    doubt, ends = 0.0, [offset for _, offset in written.tokens[1:]] + [len(written.text)]
    for (token, start), end in zip(written.tokens, ends, strict=False):
        if token.score:
            if _LEAD.match(written.text, start, end):
                yield start + 1, doubt - _logprob_of_lead(token.data, token.score, written.pieces)
            doubt -= token.score.logprob
        yield end, doubt


def _logprob_of_lead(data: bytes, score: Score, pieces: Sequence[bytes]) -> float:
    """Estimate the chance of a token's first byte by its share among the listed alternatives."""
    chances = [(pieces[id_], math.exp(logprob)) for id_, logprob in score.alternatives.items()]
    alike = sum(chance for piece, chance in chances if piece[:1] == data[:1])
    share = alike and alike / sum(chance for _, chance in chances)
    return max(score.logprob, math.log(share)) if share else score.logprob


def _leaves_a_finished_line(cursor: InsertionPoint, text: str) -> bool:
    """Whether the text adds nothing to the cursor's line, and begins an unrelated next line."""
    first, *others = text.split("\n")
    following = next((line for line in others if line.strip()), None)
    if first.strip() or following is None or not cursor.before.strip():
        return False
    return cursor.indent_of(following) <= cursor.indent_of(cursor.before)


def _can_end_at(text: str, end: int, cursor: InsertionPoint | None, splits_names: bool) -> bool:
    last, following = text[end - 1 : end], text[end : end + 1]
    if cursor and cursor.inserts_lines:
        return bool(last.strip()) and following == "\n"
    if cursor and cursor.after and _leaves_open(cursor, text[:end]):
        return False
    if not last.strip():
        is_between_words = bool(_SPACE_BETWEEN_WORDS.fullmatch(text[end - 2 : end + 1]))
        return is_between_words and not (cursor and cursor.after[:1].isspace())
    if not following:
        return not re.match(f"{_WORD}|{_OPERATOR}", last)
    if _BETWEEN_PARTS_OF_A_NAME.match(last + following):
        return splits_names
    return not _INSIDE_A_NAME.match(last + following)


def _leaves_open(cursor: InsertionPoint, text: str) -> bool:
    """Whether the text opens a bracket or a quote, for which the rest of the line has no closer."""
    opened = nesting_after(cursor.before + text, cursor.syntax).opened
    return bool(opened) and opened[-1].start >= len(cursor.before)

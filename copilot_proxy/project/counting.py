"""Gathers and weighs the text in which token sequences are counted for a cursor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from copilot_proxy.access.secret_files import blank_secrets
from copilot_proxy.engines.counts import LONGEST_MATCH, Corpus, Counts
from copilot_proxy.engines.tokenizers.base import TokenIds, Tokenizer
from copilot_proxy.project.index import File
from copilot_proxy.project.recent import RecentEdits
from copilot_proxy.project.search import CursorText, Use
from copilot_proxy.project.view import View
from copilot_proxy.prompt.layout import Prompt, Snippet

OWN_WEIGHT, NEAR_WEIGHT, FAR_WEIGHT = 0.24, 0.29, 0.13
NEXT_WEIGHT, TYPED_WEIGHT, DELETED_WEIGHT = 0.55, 0.78, 2.0
NUM_NEXT = 300  # tokens: the lines just below the cursor are the likeliest to be imitated
MAX_BYTES = 1_600_000  # of other files: about 400,000 tokens
REACH = 250_000  # characters of the open file, on each side of the cursor
UNINDEXED_REACH = 16_000  # and of any text that has no stored tokens


class EditorText(NamedTuple):
    """What there is to count in without a workspace, beside the open file."""

    tokenizer: Tokenizer
    snippets: Sequence[Snippet]
    is_one_editor: bool  # if not, several people may share the session, so no edit is remembered


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Counted:
    """The token ids to count in, for as long as the cursor stays on its line."""

    files: Mapping[File, Use]
    others: tuple[Corpus, ...]
    edits: tuple[Corpus, ...]
    names: bytes
    above: TokenIds  # the open file's whole lines
    below: TokenIds
    tokens_per_character: float  # in the open file

    @property
    def num_bytes(self) -> int:
        others = sum(corpus.ids.nbytes + corpus.keys.nbytes for corpus in self.others + self.edits)
        return others + len(self.names) + self.above.nbytes + self.below.nbytes

    def for_prompt(self, prompt: Prompt, tokenizer: Tokenizer) -> Counts:
        """Leave out the text that the prompt shows: the model copies that well by itself."""
        prefix, suffix = prompt.shown[:2] if prompt.shown else ("", None)
        num_above = round((prefix.rfind("\n") + 1) * self.tokens_per_character)
        num_below = round(len(suffix or "") * self.tokens_per_character)
        far_below = self.below[max(num_below, NUM_NEXT) :]
        unseen = self.above[: max(0, len(self.above) - num_above)], far_below
        own = Corpus.of(np.concatenate(unseen), tokenizer, OWN_WEIGHT)
        nearby = Corpus.of(self.below[num_below:NUM_NEXT], tokenizer, NEXT_WEIGHT), *self.edits
        lead = () if suffix is None else tuple(self.above[-LONGEST_MATCH:].tolist())
        line_start = 0 if suffix is None else prompt.before_cursor.start
        return Counts(own, self.others, lead, line_start, nearby, self.names)


def count(
    view: View,
    whole: CursorText,
    own: File | None,
    candidates: Mapping[File, Use],
    recent: RecentEdits,
) -> Counted:
    """Gather the open file, and as many of the candidates, in order, as there is room for."""
    sizes = accumulate((file.size for file in candidates), initial=0)
    files = {
        f: use
        for (f, use), before in zip(candidates.items(), sizes, strict=False)
        if before < MAX_BYTES
    }
    near = view.token_ids([file for file, use in files.items() if use != "counted"])
    far = view.token_ids([file for file, use in files.items() if use == "counted"])
    around = whole._replace(prefix=whole.prefix[-REACH:], suffix=whole.suffix[:REACH])
    above, below = view.encode(whole.path, own, (around.lines_above, around.suffix))
    return _weigh(view.tokenizer, around, (above, below, near, far), recent, files)


def count_unindexed(place: CursorText, sent: EditorText, recent: RecentEdits) -> Counted:
    """Gather the open file, the editor's snippets, and the other files that it has asked about."""

    def encode(path: str, text: str) -> TokenIds:
        return np.array(sent.tokenizer.encode(blank_secrets(path, text), continues=True), np.int32)

    reach = UNINDEXED_REACH
    around = place._replace(prefix=place.prefix[-reach:], suffix=place.suffix[:reach])
    texts = [*sent.snippets, *reversed([*recent.files.items()])]
    others = [(path, text[:reach]) for path, text in texts if path != place.path]
    sizes = accumulate((len(text) for _, text in others), initial=0)
    near = [encode(*other) for other, size in zip(others, sizes, strict=False) if size < reach]
    above, below = (encode(place.path, text) for text in (around.lines_above, around.suffix))
    nothing = np.empty(0, np.int32)
    ids = above, below, np.concatenate([nothing, *near]), nothing
    return _weigh(sent.tokenizer, around, ids, recent, {})


def _weigh(
    tokenizer: Tokenizer,
    place: CursorText,
    ids: tuple[TokenIds, TokenIds, TokenIds, TokenIds],
    recent: RecentEdits,
    files: Mapping[File, Use],
) -> Counted:
    above, below, near, far = ids
    typed, deleted = recent.typed_elsewhere(place), recent.deleted_around(place)
    in_scope = np.concatenate([below, above, near])
    return Counted(
        files=files,
        others=(Corpus.of(near, tokenizer, NEAR_WEIGHT), Corpus.of(far, tokenizer, FAR_WEIGHT)),
        edits=tuple(
            Corpus.of(tokenizer.encode(text, continues=True), tokenizer, weight)
            for text, weight in ((typed, TYPED_WEIGHT), (deleted, DELETED_WEIGHT))
        ),
        names=(typed + deleted).encode() + tokenizer.decode(in_scope.tolist()),
        above=above,
        below=below,
        tokens_per_character=(above.size + below.size)
        / max(1, len(place.lines_above) + len(place.suffix)),
    )

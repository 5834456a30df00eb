"""Gathers and weighs the text in which token sequences are counted for a cursor."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from copilot_proxy.engines.counts import LONGEST_MATCH, Corpus, Counts
from copilot_proxy.engines.tokenizers.base import TokenIds, Tokenizer
from copilot_proxy.project.index import File
from copilot_proxy.project.search import CursorText, Use
from copilot_proxy.project.view import View
from copilot_proxy.prompt.layout import Prompt

OWN_WEIGHT, NEAR_WEIGHT, FAR_WEIGHT = 0.4, 0.4, 0.13
MAX_BYTES = 1_600_000  # of other files: about 400,000 tokens
REACH = 250_000  # characters of the open file, on each side of the cursor


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Counted:
    """The token ids to count in, for as long as the cursor stays on its line."""

    files: Mapping[File, Use]
    others: tuple[Corpus, ...]
    above: TokenIds  # the open file's whole lines
    below: TokenIds
    tokens_per_character: float  # in the open file

    @property
    def num_bytes(self) -> int:
        others = sum(corpus.ids.nbytes + corpus.keys.nbytes for corpus in self.others)
        return others + self.above.nbytes + self.below.nbytes

    def for_prompt(self, prompt: Prompt, tokenizer: Tokenizer) -> Counts:
        """Leave out the text that the prompt shows: the model copies that well by itself."""
        prefix, suffix = prompt.shown[:2] if prompt.shown else ("", None)
        num_above = round((prefix.rfind("\n") + 1) * self.tokens_per_character)
        num_below = round(len(suffix or "") * self.tokens_per_character)
        unseen = self.above[: max(0, len(self.above) - num_above)], self.below[num_below:]
        own = Corpus.of(np.concatenate(unseen), tokenizer, OWN_WEIGHT)
        if suffix is None:
            return Counts(own, self.others)
        lead = tuple(self.above[-LONGEST_MATCH:].tolist())
        return Counts(own, self.others, lead, prompt.before_cursor.start)


def count(
    view: View, whole: CursorText, own: File | None, candidates: Mapping[File, Use]
) -> Counted:
    """Gather the open file, and as many of the candidates, in order, as there is room for."""
    sizes = accumulate((file.size for file in candidates), initial=0)
    files = {
        f: use
        for (f, use), before in zip(candidates.items(), sizes, strict=False)
        if before < MAX_BYTES
    }
    near = [file for file, use in files.items() if use != "counted"]
    far = [file for file, use in files.items() if use == "counted"]
    texts = whole.lines_above[-REACH:], whole.suffix[:REACH]
    above, below = view.encode(whole.path, own, texts)
    others = (near, NEAR_WEIGHT), (far, FAR_WEIGHT)
    return Counted(
        files=files,
        others=tuple(Corpus.of(view.token_ids(each), view.tokenizer, w) for each, w in others),
        above=above,
        below=below,
        tokens_per_character=(above.size + below.size) / max(1, sum(map(len, texts))),
    )

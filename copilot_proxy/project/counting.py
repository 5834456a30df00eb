"""Chooses the text that is counted for a cursor, and what each part of it weighs."""

import numpy as np

from copilot_proxy.engines.counts import LONGEST_MATCH, Corpus, Counts, Source, Use
from copilot_proxy.engines.tokenizers.base import TokenIds, Tokenizer
from copilot_proxy.project.buffers import Buffers, beyond
from copilot_proxy.project.index import File, Index, Unusable
from copilot_proxy.project.recognising import Match
from copilot_proxy.project.search import Place, imported_files, neighbours, similar_files
from copilot_proxy.project.vocabulary import Vocabulary
from copilot_proxy.prompt.layout import Prompt
from copilot_proxy.secret_files import is_secret_file, may_hold_secrets

OWN_WEIGHT, NEAR_WEIGHT, FAR_WEIGHT = 0.6, 0.5, 0.2
NUM_SIMILAR = 4  # files that count as near, with those that are imported
MAX_TOKENS = 400_000  # of other files
LEAD_LENGTH = 400  # characters, which make more tokens than a match has
REACH = 40_000  # characters of the open file, on each side of the prompt


def count(
    index: Index,
    vocabulary: Vocabulary,
    buffers: Buffers,
    match: Match,
    place: Place,
    prompt: Prompt,
) -> Counts:
    tokenizer, (above, below) = vocabulary.tokenizer, beyond(place, buffers.get(match, ""))
    above, below = above + place.prefix, place.suffix + below
    near: list[TokenIds] = []
    far: list[TokenIds] = []
    sources, room = [], MAX_TOKENS
    for file, use in _by_relevance(index, match, place, above).items():
        buffer = buffers.get(match._replace(file=file))
        ids = (
            index.token_ids(file, vocabulary.name)
            if buffer is None
            else _encode(file.path, buffer, tokenizer)
        )
        if ids.size:
            (far if use == "counted" else near).append(ids[:room])
            sources.append(Source(file.path, use))
        if (room := room - ids.size) <= 0:
            break
    own = [_encode(place.path, text, tokenizer) for text in _unseen(above, below, prompt)]
    corpora = tuple(
        _corpus(parts, tokenizer, weight)
        for parts, weight in ((own, OWN_WEIGHT), (near, NEAR_WEIGHT), (far, FAR_WEIGHT))
        if any(map(len, parts))
    )
    return Counts(corpora, tuple(sources), *_lead(prompt, tokenizer))


def _by_relevance(index: Index, match: Match, place: Place, above: str) -> dict[File, Use]:
    path = match.file.path if match.file else place.path
    similar = [file for file in similar_files(index, place) if file != match.file]
    groups: list[tuple[list[File], Use]] = [
        (similar[:NUM_SIMILAR], "similar"),
        (imported_files(index, above[:REACH], path), "imported"),
        (similar + neighbours(index, path), "counted"),
    ]
    uses: dict[File, Use] = {}
    for files, use in groups:
        uses |= {file: use for file in files if file not in uses and file != match.file}
    return uses


def _unseen(above: str, below: str, prompt: Prompt) -> tuple[str, str]:
    """The model copies well enough from what is in its prompt: counting that too gains nothing."""
    if shown := prompt.shown:
        above, below = above.removesuffix(shown.prefix), below.removeprefix(shown.suffix or "")
    return above[-REACH:], below[:REACH]


def _encode(path: str, text: str, tokenizer: Tokenizer) -> TokenIds:
    is_secret = is_secret_file(path) or may_hold_secrets(path, text)
    return np.array([] if is_secret else tokenizer.encode(text, continues=True), np.int32)


def _corpus(parts: list[TokenIds], tokenizer: Tokenizer, weight: float) -> Corpus:
    ids = np.concatenate(parts)
    if not 0 <= ids.min() <= ids.max() < len(tokenizer.pieces):
        raise Unusable("it holds ids that are not the model's")
    return Corpus.of(ids, tokenizer, weight)


def _lead(prompt: Prompt, tokenizer: Tokenizer) -> tuple[tuple[int, ...], int]:
    """See Counts."""
    shown = prompt.shown
    if shown is None or shown.suffix is None:
        return (), 0
    lines_above = shown.prefix[: shown.prefix.rfind("\n") + 1][-LEAD_LENGTH:]
    return tuple(tokenizer.encode(lines_above)[-LONGEST_MATCH:]), prompt.before_cursor.start

"""Turns stop strings into the sequences of token ids that the backend takes."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, chain

from copilot_proxy.engines.tokenizers.base import Tokenizer

Word = tuple[int, ...]

# The backend's list only saves work, since the text is checked again, so it may be incomplete.
_MAX_STOPS = 32
_MAX_STOP_LENGTH = 32


class StopSpeller:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._line_breaks = {
            id_: piece for id_, piece in enumerate(tokenizer.pieces) if b"\n" in piece
        }

    def words(self, stops: Sequence[str]) -> list[Word]:
        """List the likely tokenizations of each stop. Text that matches one contains that stop."""
        short = [stop for stop in stops if 0 < len(stop) <= _MAX_STOP_LENGTH][:_MAX_STOPS]
        return list(dict.fromkeys(chain.from_iterable(map(self._spellings, short))))

    def _spellings(self, stop: str) -> Iterable[Word]:
        data = stop.encode()
        # A blank line is one token at the end of a text, and two before a word.
        for parts in [stop], *([list(stop)] if stop.isspace() else []):
            word = tuple(id_ for p in parts for id_ in self._tokenizer.encode(p, continues=True))
            if self._tokenizer.decode(word) == data:
                yield word
        if b"\n" in data:
            # Many vocabularies join a line break to the bracket before it or the indent after it.
            yield from ((id_,) for id_, piece in self._line_breaks.items() if data in piece)


def word_lists(rows: Sequence[Sequence[Word]]) -> list[list[list[int]]]:
    """Build `stop_words_list`: for each row, its words' ids joined, then each word's end offset."""
    width = max(1, *(sum(map(len, words)) for words in rows))
    return [
        [_padded(chain(*words), 0, width), _padded(accumulate(map(len, words)), -1, width)]
        for words in rows
    ]


def _padded(values: Iterable[int], padding: int, width: int) -> list[int]:
    line = list(values)
    return line + [padding] * (width - len(line))

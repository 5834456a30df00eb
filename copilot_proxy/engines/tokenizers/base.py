"""What the server needs from a model's tokenizer, whichever library runs it."""

import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, chain, pairwise

import numpy as np
from numpy.typing import NDArray

from copilot_proxy.errors import InvalidRequest

TokenIds = NDArray[np.int32]

# Pre-tokenizers built on C++'s std::regex recurse once per character of a match and overflow the
# stack on a long one, so longer runs are tokenized in parts. Source code has none.
MAX_RUN = 1024
_RUNS = re.compile(rf"(?<!\S)\S{{{MAX_RUN},}}|(?<!\s)\s{{{MAX_RUN},}}")

# Between a word and the space before the next, every pre-tokenizer starts afresh. Cutting at the
# first such place in each line gives parts that stay the same while other lines are edited.
_FIRST_GAPS = re.compile(r"[a-z]( )[a-z].*")
_LAST_GAP = re.compile(r".*[a-z]( )[a-z]", re.S)
_SPANS_A_GAP = re.compile(rb"[a-z] ")
_NUM_PARTS_KEPT, _LONGEST_PART_KEPT = 8192, 1024
_NUM_HEADS_KEPT, _LONGEST_HEAD_KEPT = 128, 32_768
_NUM_ENDINGS_TRIED = 16


@dataclass(frozen=True, eq=False, kw_only=True)
class Tokenizer:
    # The library's own call, which adds no begin token and recognises no control token.
    encode_plain: Callable[[str], list[int]]
    pieces: Sequence[bytes]  # for every id that the model can emit; empty where it has no text
    markers: Mapping[str, int]  # control and added tokens, by spelling
    start_ids: tuple[int, ...]  # what the model expects before any text
    end_ids: frozenset[int]

    def encode(self, text: str, *, continues: bool = False) -> list[int]:
        """Tokenize a user's text. `continues` says that it does not begin a document."""
        is_kept = _LONGEST_PART_KEPT < len(text) <= _LONGEST_HEAD_KEPT and self._can_cut_at_gaps
        if is_kept and (gap := _LAST_GAP.match(text, 0, text.rfind("\n") + 1)):
            # All but the last lines are as they were at the last keystroke.
            head, tail = text[: gap.start(1)], text[gap.start(1) :]
            return self._encode_head(head, continues) + self._encode_by_lines(tail, True)
        return self._encode_by_lines(text, continues)

    def encode_with_controls(self, text: str) -> list[int]:
        """Tokenize a program's text, in which the spelling of a control token is that token."""
        first, *rest = self._control_spellings.split(text)
        token_ids = self.encode(first)
        for spelling, part in zip(rest[::2], rest[1::2], strict=True):
            token_ids += [self.markers[spelling], *self.encode(part)]
        return token_ids

    @cached_property
    def _control_spellings(self) -> re.Pattern[str]:
        spellings = [s for s, id_ in self.markers.items() if s and not self.pieces[id_]]
        longest_first = sorted(spellings, key=len, reverse=True)
        return re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")

    @cached_property
    def _encode_head(self) -> Callable[[str, bool], list[int]]:
        return lru_cache(_NUM_HEADS_KEPT)(self._encode_by_lines)

    def _encode_by_lines(self, text: str, continues: bool) -> list[int]:
        token_ids: list[int] = []
        for start, end in pairwise([0, *self._cuts(text), len(text)]):
            encode = self._encode_kept if end - start <= _LONGEST_PART_KEPT else self._encode_part
            token_ids += encode(text[start:end], continues or start > 0)
        return token_ids

    def _cuts(self, text: str) -> list[int]:
        cuts = [gap.start(1) for gap in _FIRST_GAPS.finditer(text)] if self._can_cut_at_gaps else []
        for run in _RUNS.finditer(text):
            cuts += range(run.start() + MAX_RUN, run.end(), MAX_RUN)
        return sorted(cuts)

    def _encode_part(self, text: str, continues: bool) -> list[int]:
        if continues and self.adds_space:
            # The space goes to a line feed, which merges with nothing and is then dropped.
            return self.encode_plain("\n" + text)[len(self.encode_plain("\n")) :]
        return self.encode_plain(text)

    @cached_property
    def _encode_kept(self) -> Callable[[str, bool], list[int]]:
        return lru_cache(_NUM_PARTS_KEPT)(self._encode_part)

    @cached_property
    def _can_cut_at_gaps(self) -> bool:
        return not _SPANS_A_GAP.search(b"\0".join(self.pieces))

    def build_tables(self) -> None:
        """Build the lookup tables now, so that the first request does not wait for them."""
        self.encode("a")
        self.ids_agreeing_with(b"a")

    def forget(self) -> None:
        """Drops the texts that were kept to be encoded faster."""
        for cache in "_encode_head", "_encode_kept":
            vars(self).pop(cache, None)

    def decode(self, token_ids: Sequence[int]) -> bytes:
        return b"".join(self.pieces[id_] for id_ in token_ids)

    def spell(self, token_ids: Sequence[int]) -> bytes:
        """Decode the ids, writing each control token as its spelling, where `decode` drops it."""
        spellings = self.marker_spellings
        return b"".join(self.pieces[id_] or spellings.get(id_, "").encode() for id_ in token_ids)

    def check_ids(self, token_ids: Collection[int], *, param: str) -> None:
        if token_ids and not 0 <= min(token_ids) <= max(token_ids) < len(self.pieces):
            message = f"{param}: this model's token ids run from 0 to {len(self.pieces) - 1}."
            raise InvalidRequest(message, param=param)

    def ids_agreeing_with(self, text: bytes) -> list[int]:
        """List the tokens that begin with this text, or that it begins with."""
        return [*self.ids_short_of(text), *self.ids_starting_with(text).tolist()]

    def ids_short_of(self, text: bytes) -> list[int]:
        starts = (text[:length] for length in range(1, len(text)))
        return [id_ for start in starts for id_ in self._ids_between(start, start + b"\0").tolist()]

    def ids_starting_with(self, text: bytes) -> TokenIds:
        return self._ids_between(text, text + b"\xff" * self.longest_piece)

    def spellings_before(self, head: str, rest: str) -> Iterator[list[int]]:
        """Yield the tokenizations that `head` has when `rest` follows it at a token boundary."""
        # The lowest ids are the commonest tokens. A word may also follow, and take the last space.
        commonest = np.sort(self.ids_starting_with(rest.encode()))[:_NUM_ENDINGS_TRIED]
        others = (self.pieces[id_].decode(errors="ignore") for id_ in commonest)
        size = len(head.encode())
        for ending in chain([rest, rest + "a"], others):
            ids = self.encode(head + ending, continues=True)
            ends = [0, *accumulate(len(self.pieces[id_]) for id_ in ids)]
            if size in ends:
                yield ids[: ends.index(size)]

    def _ids_between(self, low: bytes, high: bytes) -> TokenIds:
        pieces, ids = self._sorted_pieces
        return ids[bisect_left(pieces, low) : bisect_left(pieces, high)]

    @cached_property
    def _sorted_pieces(self) -> tuple[list[bytes], TokenIds]:
        ids = sorted(range(len(self.pieces)), key=self.pieces.__getitem__)
        return [self.pieces[id_] for id_ in ids], np.array(ids, np.int32)

    @cached_property
    def adds_space(self) -> bool:
        """Whether a space is put before the text, as SentencePiece does."""
        return self.decode(self.encode_plain("a")) == b" a"

    @cached_property
    def longest_piece(self) -> int:
        return max(map(len, self.pieces))

    @cached_property
    def fingerprint(self) -> int:
        """A hash that is equal, within this process, for tokenizers whose ids mean the same."""
        return hash((*self.pieces, frozenset(self.markers.items()), self.start_ids))

    @cached_property
    def marker_spellings(self) -> Mapping[int, str]:
        return {id_: spelling for spelling, id_ in self.markers.items()}


def shared_length(left: TokenIds | Sequence[int], right: TokenIds | Sequence[int]) -> int:
    length = min(len(left), len(right))
    differences = np.flatnonzero(np.not_equal(left[:length], right[:length]))
    return int(differences[0]) if differences.size else length

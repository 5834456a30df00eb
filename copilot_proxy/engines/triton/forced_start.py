"""Encodes a forced start as a table of moves, so the Python-backend model needs no tokenizer."""

import numpy as np
from numpy.typing import NDArray

from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.errors import EngineFailure


class StartForcer:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._piece_lengths = np.array(list(map(len, tokenizer.pieces)), np.int32)

    def moves(self, text: bytes) -> NDArray[np.int32]:
        """Every way to spell the text, with no dead ends.

        A move is the number of bytes still to spell, a token, and the number then left.
        """
        moves = [np.empty((0, 3), np.int32)]
        is_finishable = np.zeros(len(text) + 1, bool)
        is_finishable[0] = True
        for num_left in range(1, len(text) + 1):
            # The search takes longer the more it is given, and no piece reaches further.
            ahead = text[-num_left:][: self._tokenizer.longest_piece]
            ids = np.array(self._tokenizer.ids_agreeing_with(ahead), np.int32)
            after = num_left - self._piece_lengths[ids]
            table = np.column_stack([np.full_like(ids, num_left), ids, after])
            moves.append(table[is_finishable[after.clip(0)]])
            is_finishable[num_left] = len(moves[-1]) > 0
        if not is_finishable[-1]:
            raise EngineFailure("The model's tokens cannot spell the text before the cursor")
        return np.concatenate(moves)

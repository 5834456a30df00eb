"""A tokenizer, with the name under which its token ids are stored."""

from functools import cached_property
from hashlib import blake2b

import numpy as np

from copilot_proxy.engines.tokenizers.base import TokenIds, Tokenizer


class Vocabulary:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer

    @cached_property
    def name(self) -> str:
        return blake2b(b"\0".join(self.tokenizer.pieces), digest_size=8).hexdigest()

    @cached_property
    def piece_sizes(self) -> TokenIds:
        return np.array([len(piece) for piece in self.tokenizer.pieces], np.int32)

"""Narrows a replacement to the part in which its old and new text differ."""

import re
from collections.abc import Sequence

from rapidfuzz.distance import Postfix, Prefix

tokens_of = re.compile(r"\w+|[ \t]+|.", re.S).findall


def num_shared(old: Sequence[str], new: Sequence[str]) -> tuple[int, int]:
    """Count the items that both begin with, and those of the rest that both end with."""
    head = Prefix.similarity(old, new)
    return head, Postfix.similarity(old[head:], new[head:])


def narrow_by_tokens(old: str, new: str) -> tuple[int, str, str]:
    """Return the offset of the first token that differs, and the old and new text from there."""
    before, after = tokens_of(old), tokens_of(new)
    head, tail = num_shared(before, after)
    removed, inserted = ("".join(tokens[head : len(tokens) - tail]) for tokens in (before, after))
    return sum(map(len, before[:head])), removed, inserted

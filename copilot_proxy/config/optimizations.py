"""What makes an editor's suggestions quick. Each can be switched off, to see what it gives."""

from typing import Literal, get_args

# "run-ahead" and "drafts" switch nothing off. They are accepted, as stored settings may name them.
Optimization = Literal[
    "typed-through", "still-window", "run-ahead", "drafts", "parking", "counts", "guesses", "quotes"
]

ALL_OPTIMIZATIONS: frozenset[Optimization] = frozenset(get_args(Optimization))
DEFAULT_LATENCY_BUDGET_MS = 400
DEFAULT_MIN_CONFIDENCE = 0.5

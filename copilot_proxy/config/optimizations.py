"""The optimizations of an editor's suggestions. Each can be switched off, to measure it."""

from typing import Literal, get_args

# The names of --without. "parking" is the KV cache's swap space; "quotes" are retrieved snippets.
# "line-last" puts the typed part of the cursor's line after an infill's last marker.
Optimization = Literal["typed-through", "still-window", "parking", "counts", "quotes", "line-last"]

ALL_OPTIMIZATIONS: frozenset[Optimization] = frozenset(get_args(Optimization))
DEFAULT_LATENCY_BUDGET_MS = 400
DEFAULT_MIN_CONFIDENCE = 0.55

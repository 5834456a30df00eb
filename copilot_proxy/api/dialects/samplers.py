"""llama.cpp's `samplers`: the list of the sampling steps to run, in their order."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

from copilot_proxy.engines.base import Sampling
from copilot_proxy.errors import InvalidRequest

_OUR_ORDER = ["penalties", "temperature", "top_k", "top_p"]
# These have no effect here: an option that would turn one on is refused (see lacking.py).
_IDLE = ["dry", "top_n_sigma", "typ_p", "min_p", "xtc"]
_INFILL = "infill"  # it ends a suggestion early, as the trimmer always does
_KNOWN = [*_OUR_ORDER, *_IDLE, _INFILL]


def apply_chain(sampling: Sampling, chain: Sequence[str]) -> Sampling:
    """Turn off the steps that the chain leaves out. Refuse one that we would run differently."""
    if not set(chain) <= set(_KNOWN):
        raise InvalidRequest(f"samplers: the names are {', '.join(_KNOWN)}.", param="samplers")
    if "penalties" not in chain:
        sampling = replace(sampling, presence_penalty=0.0, frequency_penalty=0.0)
    if "top_k" not in chain:
        sampling = replace(sampling, top_k=0)
    if "top_p" not in chain:
        sampling = replace(sampling, top_p=1.0)
    # Editors leave the temperature out of both the chain and the request, and get our default, 0.
    if "temperature" not in chain and sampling.temperature:
        sampling = replace(sampling, temperature=1.0)
    for first, second in _pairs_whose_order_matters(sampling):
        if chain.index(first) > chain.index(second):
            raise InvalidRequest(f"samplers: {first} must come before {second}.", param="samplers")
    return sampling


def _pairs_whose_order_matters(sampling: Sampling) -> list[tuple[str, str]]:
    is_drawn = not sampling.is_greedy
    has_penalties = bool(sampling.presence_penalty or sampling.frequency_penalty)
    acts = {
        "penalties": has_penalties,
        "temperature": sampling.temperature not in (0, 1),
        "top_k": bool(sampling.top_k) and (is_drawn or has_penalties),
        "top_p": sampling.top_p < 1 and (is_drawn or has_penalties),
    }
    pairs = combinations([name for name in _OUR_ORDER if acts[name]], 2)
    # The temperature does not change which tokens are the likeliest.
    return [pair for pair in pairs if pair != ("temperature", "top_k")]

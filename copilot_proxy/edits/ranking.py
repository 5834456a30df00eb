"""Gathers the candidates, and estimates from their evidence how likely each is to be right."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from importlib.resources import files
from math import inf, log, tanh
from typing import NamedTuple

from copilot_proxy.edits.candidate import Candidate
from copilot_proxy.edits.rules import may_be_offered
from copilot_proxy.edits.scene import Scene
from copilot_proxy.edits.sources import (
    argument,
    indentation,
    leftover,
    missing_import,
    rename,
    similar_block,
    similar_line,
)
from copilot_proxy.edits.tokens import bracket_depth, similarity

SOURCES = (
    rename,
    similar_line,
    similar_block,
    argument,
    missing_import,
    indentation,
    leftover,
)

# A logistic regression for each source, which `python -m benchmarks.edit_weights` fits.
Weights = Mapping[str, Mapping[str, float]]
WEIGHTS: Weights = json.loads(files("copilot_proxy.edits").joinpath("weights.json").read_bytes())
REFUSAL_WEIGHT = -1.5  # on the log-odds, for each refusal of the same change in another place


def propose(scene: Scene) -> list[Candidate]:
    """Gather the candidates that break no rule, and add the evidence that all sources share."""
    proposed = (
        candidate for source in SOURCES if scene.edits for candidate in source.propose(scene)
    )
    found = [candidate for candidate in proposed if may_be_offered(candidate.edit, scene)]
    rivals = defaultdict(list)
    for candidate in found:
        rivals[candidate.source, candidate.rule].append(_distance(candidate, scene))
    return [
        replace(c, evidence={**c.evidence, **_shared_evidence(c, scene, rivals[c.source, c.rule])})
        for c in found
    ]


class Ranked(NamedTuple):
    log_odds: float  # of its being right
    candidate: Candidate

    @property
    def chance(self) -> float:
        return chance_of(self.log_odds)


def chance_of(log_odds: float) -> float:
    return (1 + tanh(log_odds / 2)) / 2


def rank(
    candidates: Iterable[Candidate], refused: frozenset[str], weights: Weights = WEIGHTS
) -> list[Ranked]:
    """Drop the refused candidates, and sort the rest with the likeliest first."""
    ids = {candidate: candidate.edit.id for candidate in candidates}
    refusals = Counter(rule for rule, _ in {(c.rule, ids[c]) for c in ids if ids[c] in refused})
    ranked = (
        Ranked(log_odds(candidate, weights) + REFUSAL_WEIGHT * refusals[candidate.rule], candidate)
        for candidate in ids
        if ids[candidate] not in refused
    )
    return sorted(ranked, key=lambda each: -each.log_odds)


def log_odds(candidate: Candidate, weights: Weights) -> float:
    own = weights[candidate.source]
    return sum(own[name] * value for name, value in candidate.evidence.items())


def _shared_evidence(candidate: Candidate, scene: Scene, rivals: list[float]) -> dict[str, float]:
    """`rivals` are the distances of the candidates that make the same change."""
    distance, cause = _distance(candidate, scene), candidate.cause
    old, new = "\n".join(cause.old), "\n".join(cause.new)
    neighbours = (e for e in scene.edits if e.path == cause.path and e != cause)
    touching = [e for e in neighbours if e.line <= cause.stop and cause.line <= e.stop]
    return {
        "bias": 1,
        "other_file": distance == inf,
        "distance": 0 if distance == inf else log(1 + distance),
        "age": log(1 + scene.edits.index(candidate.cause)),
        "beside_cursor": distance <= 1,
        "cause_alike": similarity(old, new),
        "cause_unbalanced": bracket_depth(old) != bracket_depth(new),
        "cause_in_rewrite": any(not edit.is_change for edit in touching),
        "edits": log(len(scene.edits)),
        "rivals": log(len(rivals)),
        "nearer_rivals": log(1 + sum(other < distance for other in rivals)),
        "on_edited_line": scene.is_edited(candidate.edit.path, candidate.edit.line),
    }


def _distance(candidate: Candidate, scene: Scene) -> float:
    """Up and down count alike: a diff does not show which way its author went."""
    edit, request = candidate.edit, scene.request
    return abs(edit.line - request.line) if edit.path == request.path else inf

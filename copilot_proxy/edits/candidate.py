"""An edit that might come next, with what speaks for it and against it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from copilot_proxy.edits.history import Edit


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Candidate:
    edit: Edit
    source: str
    cause: Edit  # the user's edit that it follows from
    rule: Hashable  # equal among candidates that make the same change in different places
    evidence: Mapping[str, float]  # weighed by weights.json

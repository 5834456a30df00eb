"""Asks the model whether the code reads better with a candidate's edit or without it."""

from math import asinh
from typing import NamedTuple

from rapidfuzz.distance import Prefix

from copilot_proxy.edits.candidate import Candidate
from copilot_proxy.edits.model import BackgroundModel
from copilot_proxy.edits.ranking import WEIGHTS, Ranked, chance_of
from copilot_proxy.edits.scene import Scene

SWAY = 0.5  # the most that its opinion moves the log-odds, as a rule
LINES_ABOVE, LINES_JUDGED = 4, 2
NEXT_LINE_START = 24  # characters
MAX_SHARED_TOKENS, MAX_SCORED_TOKENS = 80, 32  # they bound the wait


class Versions(NamedTuple):
    """Holds the text that the model compares: the user's edit, then the candidate's lines."""

    old: str
    new: str


def is_close(log_odds: float, min_confidence: float) -> bool:
    """Check whether the model's opinion could decide if a candidate is offered."""
    return chance_of(log_odds - SWAY) < min_confidence <= chance_of(log_odds + SWAY)


async def judged(model: BackgroundModel, scene: Scene, ranked: Ranked) -> Ranked:
    opinion = await preference(model, versions_of(ranked.candidate, scene))
    return ranked._replace(log_odds=with_opinion(ranked.log_odds, opinion))


def with_opinion(log_odds: float, opinion: float) -> float:
    return log_odds + WEIGHTS["judge"]["bias"] + WEIGHTS["judge"]["opinion"] * opinion


def versions_of(candidate: Candidate, scene: Scene) -> Versions:
    edit, cause = candidate.edit, candidate.cause
    file, first = scene.file(edit.path), max(edit.line - LINES_ABOVE, 0)
    is_in_view = cause.path == edit.path and first <= cause.line <= edit.line
    above = [
        *(() if is_in_view else (*cause.new[:LINES_JUDGED], "")),
        *file.lines[first : edit.line],
    ]
    below = file.line(edit.line + len(edit.old))[:NEXT_LINE_START]
    # Of a long edit only the start is judged, and what follows the whole would not follow that.
    if min(len(edit.old), len(edit.new)) > LINES_JUDGED:
        old, new = edit.old[:1], edit.new[:1]
    else:
        old, new = (*edit.old, below), (*edit.new, below)
    return Versions("\n".join(["", *above, *old]), "\n".join(["", *above, *new]))


async def preference(model: BackgroundModel, versions: Versions) -> float:
    """Return the new version's lead in log-probability, compressed so that none is huge."""
    old, new = (model.model.tokenizer.encode(text) for text in versions)
    shared = max(min(Prefix.similarity(old, new), len(old) - 1, len(new) - 1), 1)
    context = old[max(shared - MAX_SHARED_TOKENS, 0) : shared]
    # Both lose as many tokens from their ends, which are the same text.
    excess = max(min(len(old), len(new)) - shared - MAX_SCORED_TOKENS, 0)
    old, new = (ids[shared : len(ids) - excess][: 2 * MAX_SCORED_TOKENS] for ids in (old, new))
    return asinh((await model.score(context, new) - await model.score(context, old)) / 2)

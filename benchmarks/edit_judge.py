"""Does the model's opinion improve the close cases of the next edit?

It collects the candidates whose fate the model could decide, and compares the ranking with its
opinion to the ranking without. Both make as many offers, so a mere lower threshold gains nothing.
"""

import argparse
import asyncio
from collections.abc import Sequence
from pathlib import Path

from benchmarks.edit_weights import CloseCase, close_cases, opinions_of, record
from copilot_proxy.clients.bench.commits.repository import choose_commits
from copilot_proxy.clients.bench.figures import with_intervals
from copilot_proxy.edits.judge import with_opinion
from copilot_proxy.edits.ranking import WEIGHTS, chance_of
from copilot_proxy.edits.request import MIN_CONFIDENCE


def figures(judged: Sequence[tuple[CloseCase, float]]) -> dict[str, float]:
    alone = [(case.log_odds, case.is_right) for case, _ in judged]
    helped = [(with_opinion(case.log_odds, opinion), case.is_right) for case, opinion in judged]
    num_offers = sum(chance_of(log_odds) >= MIN_CONFIDENCE for log_odds, _ in helped)
    before, after = (
        sum(is_right for _, is_right in sorted(side, key=lambda each: -each[0])[:num_offers])
        for side in (alone, helped)
    )
    return {"offers": num_offers, "right alone": before, "judged": after, "gain": after - before}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", nargs="+", type=Path, help="folders of git repositories")
    parser.add_argument("--commits", type=int, default=120, help="from each repository")
    parser.add_argument("--since", help="only commits after this date")
    parser.add_argument("--models", nargs="+", default=["smollm2-135m", "smollm2-360m"])
    options = parser.parse_args()

    examples = []
    for path in options.repositories:
        commits = choose_commits(path, options.commits, seed=0, since=options.since, max_keys=None)
        for _, found in record(path, commits, is_for_fitting=True):
            examples += found
    cases = close_cases(examples, WEIGHTS)
    for model in options.models:
        judged = list(zip(cases, asyncio.run(opinions_of(cases, model)), strict=True))
        print(f"{model}, {len(cases)} close cases: {with_intervals(figures, judged)}")


if __name__ == "__main__":
    main()

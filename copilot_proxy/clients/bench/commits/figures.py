"""What the person got, each figure with its interval."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import get_args

from rich.console import Console
from rich.table import Column, Table

from copilot_proxy.clients.bench.commits.diff import Kind
from copilot_proxy.clients.bench.commits.person import CommitTally
from copilot_proxy.clients.bench.figures import with_intervals
from copilot_proxy.clients.evaluation.report import print_results
from copilot_proxy.clients.evaluation.scoring import Summary, percentile

CAVEAT = "A diff shows neither the order in which a person worked, nor what they took back."

_TITLES = {
    "commits": "Commits",
    "keys_by_hand": "Keys by hand",
    "later_edits": "Later edits",
    "offers": "Offers",
    "saved": "Keystrokes saved",
    **{f"saved_in_{kind}s": f"  in {kind}s" for kind in get_args(Kind)},
    "ghost_texts_right": "Ghost texts that are right",
    "ghost_median_ms": "Ghost text's wait, median",
    "ghost_p95_ms": "Ghost text's wait, p95",
    "offered": "Later edits rightly offered",
    "finished_by_offers": "  and finished by offers",
    "offers_right": "Offers that are right",
    "offer_median_ms": "Offer's wait, median",
    "offer_p95_ms": "Offer's wait, p95",
}


def figures(tallies: Sequence[CommitTally], sources: Sequence[str] = ()) -> dict[str, float]:
    """Compute the figures. One that does not apply, as when nothing was offered, is left out."""
    by_hand = sum((tally.keys_by_hand for tally in tallies), Counter[str]())
    keys = sum((tally.keys for tally in tallies), Counter[str]())
    offered = sum((tally.offered for tally in tallies), Counter[str]())
    offers = Counter(offer for tally in tallies for offer in tally.offers)
    ghost_texts = Counter(verdict for tally in tallies for verdict in tally.ghost_texts)
    num_later = sum(tally.num_later_edits for tally in tallies)
    fractions = {
        "saved": (by_hand.total() - keys.total(), by_hand.total()),
        **{f"saved_in_{k}s": (by_hand[k] - keys[k], by_hand[k]) for k in get_args(Kind)},
        "ghost_texts_right": (ghost_texts[True], ghost_texts.total()),
        "offered": (offered.total(), num_later),
        "finished_by_offers": (sum(tally.num_finished_by_offers for tally in tallies), num_later),
        "offers_right": (sum(n for (_, right), n in offers.items() if right), offers.total()),
    }
    for source in sources:
        right, wrong = offers[source, True], offers[source, False]
        fractions[f"offered:{source}"] = offered[source], num_later
        fractions[f"offers_right:{source}"] = right, right + wrong
    shares = {name: part / whole for name, (part, whole) in fractions.items() if whole}
    ghost_waits = [wait for tally in tallies for wait in tally.ghost_waits]
    offer_waits = [wait for tally in tallies for wait in tally.offer_waits]
    return shares | _waits("ghost", ghost_waits) | _waits("offer", offer_waits)


def summarise(tallies: Sequence[CommitTally]) -> Summary:
    counts: Summary = {
        "commits": len(tallies),
        "keys_by_hand": sum(tally.keys_by_hand.total() for tally in tallies),
        "later_edits": sum(tally.num_later_edits for tally in tallies),
        "offers": sum(len(tally.offers) for tally in tallies),
    }
    # A resample in which a source offers nothing must count as 0 in that source's interval.
    sources = sorted({source for tally in tallies for source, _ in tally.offers if source})
    return counts | with_intervals(partial(figures, sources=sources), tallies)


def print_figures(tallies: Sequence[CommitTally], *, as_json: bool) -> None:
    if as_json:
        print_results({"commits": summarise(tallies)}, as_json=True)
    else:
        print_summary("commits", summarise(tallies))
        print(CAVEAT)


def print_summary(label: str, summary: Summary) -> None:
    table = Table(label, Column("", justify="right"), "95% interval", box=None)
    for figure, title in _TITLES.items():
        for name in summary:
            base, _, source = name.partition(":")
            if base == figure and not name.endswith(("_low", "_high")):
                value, low, high = (_cell(summary, name, end) for end in ("", "_low", "_high"))
                table.add_row(
                    f"  by {source}" if source else title, value, low and f"{low} to {high}"
                )
    Console().print(table)


def _cell(summary: Summary, name: str, ending: str) -> str:
    if (value := summary.get(name + ending)) is None:
        return ""
    if name.endswith("_ms"):
        return f"{value:.0f} ms"
    return f"{value:,}" if isinstance(value, int) else f"{value:.1%}"


def _waits(name: str, seconds: Sequence[float]) -> dict[str, float]:
    shares = {"median": 0.5, "p95": 0.95} if seconds else {}
    return {f"{name}_{key}_ms": 1000 * percentile(seconds, share) for key, share in shares.items()}

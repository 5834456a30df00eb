"""Earlier states of a recurrent model, which can only go back to where one was saved."""

from collections.abc import Mapping

from copilot_proxy.engines.embedded.llama import State

Checkpoints = Mapping[int, State]  # by the number of tokens read

FEWEST_KEPT, MOST_KEPT, MAX_BYTES = 2, 8, 256 * 2**20  # for each slot


def with_checkpoint(earlier: Checkpoints, length: int, state: State) -> Checkpoints:
    """Adds a checkpoint and drops one if there are too many, keeping most near the end."""
    kept = {**earlier, length: state}
    if len(kept) > max(FEWEST_KEPT, min(MOST_KEPT, MAX_BYTES // state.nbytes)):
        ends = [0, *sorted(kept)]
        gaps_left = {
            end: (after - before) / (length - before)
            for before, end, after in zip(ends, ends[1:], ends[2:], strict=False)
        }
        del kept[min(gaps_left, key=gaps_left.__getitem__)]
    return kept

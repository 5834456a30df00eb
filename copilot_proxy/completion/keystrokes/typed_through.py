"""Answers from what the model has already written, while the typing agrees with it."""

from collections import deque
from collections.abc import AsyncGenerator
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

from copilot_proxy.completion.keystrokes.run import Run
from copilot_proxy.completion.prompt import Prompt
from copilot_proxy.engines.base import Event, Job
from copilot_proxy.prompt.healing import after_typed, unmatched_stops

NUM_RUNS_KEPT = 6
MAX_TEMPERATURE = 0.2  # above it, whoever asks again wants another answer
MAX_LEAD = 24  # bytes by which typing may be ahead of a run that is still being written


@dataclass(frozen=True, slots=True, eq=False)
class Suggestion:
    """A run, and the prompt at whose cursor it was begun."""

    prompt: Prompt
    job: Job
    run: Run

    @property
    def backed_over(self) -> bytes:
        """The typed text that the run begins by writing again."""
        healing = self.prompt.healing
        return healing.typed if healing and healing.prompt_ids == self.job.prompt_ids else b""


class Place(NamedTuple):
    """A later cursor within a suggestion."""

    suggestion: Suggestion
    typed: bytes  # from the start of the run

    @property
    def num_in_hand(self) -> int:
        """The tokens after it that have been written."""
        ends = accumulate(len(token.data) for token in self.suggestion.run.tokens)
        return sum(end > len(self.typed) for end in ends)

    def events(self, job: Job) -> AsyncGenerator[Event, None]:
        """What follows, within this job's limits; nothing if the run turns out to differ."""
        within_run = replace(
            self.suggestion.job,
            max_new_tokens=len(self.typed) + job.max_new_tokens,  # no token is under a byte
            stops=unmatched_stops(job.stops, self.typed),
            is_background=job.is_background,
        )
        return after_typed(self.suggestion.run.read(within_run), self.typed, job.max_new_tokens)


class Suggestions:
    """One editor's latest."""

    def __init__(self) -> None:
        self._suggestions: deque[Suggestion] = deque(maxlen=NUM_RUNS_KEPT)

    def add(self, suggestion: Suggestion) -> None:
        self._suggestions.appendleft(suggestion)

    @property
    def latest_ids(self) -> tuple[int, ...]:
        tokens = next((s.run.tokens for s in self._suggestions if s.run.tokens), [])
        return tuple(token.id for token in tokens if token.id is not None)

    def find(self, prompt: Prompt, job: Job) -> Place | None:
        """Only a run whose prompt was this very one, less the typed text, so none is stale."""
        for suggestion in self._suggestions:
            then, now, run = suggestion.prompt.shown, prompt.shown, suggestion.run
            if not (then and now and now.continues(then)):
                continue
            if run.failure or suggestion.job.sampling != job.sampling:
                continue
            typed = suggestion.backed_over + now.prefix[len(then.prefix) :].encode()
            written = max(run.data, suggestion.job.forced_start, key=len)
            is_ahead = typed.startswith(written) and len(typed) <= len(written) + MAX_LEAD
            if written.startswith(typed) or (run.is_live and is_ahead):
                return Place(suggestion, typed)
        return None

"""One choice's way to its tokens: from an earlier suggestion if it can, else from the engine."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from functools import partial

from copilot_proxy.completion.keystrokes import idle
from copilot_proxy.completion.keystrokes.desk import Desk
from copilot_proxy.completion.keystrokes.typed_through import MAX_TEMPERATURE, Place, Suggestion
from copilot_proxy.completion.plan import Plan
from copilot_proxy.engines.base import Event, Job, PromptRead
from copilot_proxy.engines.resuming import can_resume
from copilot_proxy.prompt.healing import generate_healed

SAME_START = 256  # tokens by which two forms of one window are known


class Answer:
    def __init__(self, desk: Desk, plan: Plan, job: Job) -> None:
        self.is_typed_through = False
        self.prompt_seen = plan.prompt
        self.has_more_in_hand = False  # another token follows the latest with no wait
        self._desk, self._plan, self._job = desk, plan, job
        self._levers, self._abilities = desk.office.levers, desk.office.model.abilities
        self._place: Place | None = None

    async def events(self) -> AsyncGenerator[Event, None]:
        prompt, job = self._plan.prompt, self._job
        if self._can_be_typed_through and (place := self._desk.suggestions.find(prompt, job)):
            num_in_hand = place.num_in_hand
            async with aclosing(place.events(job)) as events:
                async for event in events:
                    if isinstance(event, PromptRead):
                        continue
                    if not self.is_typed_through:
                        self.is_typed_through, self._place = True, place
                        self.prompt_seen = place.suggestion.prompt
                        yield PromptRead(len(prompt.ids))
                    num_in_hand -= 1
                    self.has_more_in_hand = num_in_hand > 0
                    yield event
            if self.is_typed_through:
                return
        self._desk.running_ahead.drop()
        async with aclosing(
            generate_healed(self._generate, self._abilities, job, prompt.healing)
        ) as events:
            async for event in events:
                yield event

    def use_idle_time(self, suggested: str) -> None:
        """Call once the suggestion is whole."""
        desk, job, cursor = self._desk, self._job, self._plan.document.cursor
        if cursor is None or not self._abilities.background_work:
            return
        if ids := self._plan.prompt.fuller_ids:
            fuller = replace(job, prompt_ids=ids)
            desk.reading.start(ids[:SAME_START], partial(idle.read_prompt, desk.generate, fuller))
        is_next_line_due = not (cursor.is_mid_line or job.is_background)
        if self._place and is_next_line_due and "run-ahead" in self._levers:
            typed = self._place.typed + suggested.replace("\r\n", "\n").encode()
            accepted = self._place._replace(typed=typed)
            if desk.running_ahead.aim != accepted:
                pause = idle.PAUSE_SECONDS if len(suggested) > idle.LAST_KEYS else 0
                work = partial(idle.run_ahead, accepted, job)
                desk.running_ahead.start_after(pause, accepted, work)

    @property
    def _can_be_typed_through(self) -> bool:
        job, plan = self._job, self._plan
        is_one_suggestion = plan.document.cursor and len(plan.jobs) == 1 and job.max_new_tokens
        is_steady = job.sampling.is_greedy or job.sampling.temperature <= MAX_TEMPERATURE
        is_on = "typed-through" in self._levers
        return bool(is_on and is_one_suggestion and is_steady and can_resume(job))

    def _generate(self, job: Job) -> AsyncGenerator[Event, None]:
        desk = self._desk
        if self._plan.document.cursor and job.sampling.is_greedy and "drafts" in self._levers:
            job = replace(job, draft_ids=desk.suggestions.latest_ids)
        if not self._can_be_typed_through:
            return desk.generate_shared(job)
        # The client's whole text may be megabytes, and only what was shown is needed again.
        suggestion = Suggestion(replace(self._plan.prompt, text=""), job, desk.new_run())
        desk.suggestions.add(suggestion)
        self._place = Place(suggestion, suggestion.backed_over)
        return suggestion.run.read(job)

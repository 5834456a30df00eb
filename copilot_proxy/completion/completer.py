"""The one way from a request to a completion."""

import asyncio
from functools import partial

from copilot_proxy.completion.completion import Completion
from copilot_proxy.completion.keystrokes.desk import Office
from copilot_proxy.completion.keystrokes.desks import Desks
from copilot_proxy.completion.keystrokes.giving_way import GivingWay
from copilot_proxy.completion.plan import make_plan
from copilot_proxy.completion.request import CompletionRequest
from copilot_proxy.engines.base import Engine, Model
from copilot_proxy.optimizations import ALL_OPTIMIZATIONS, DEFAULT_LATENCY_BUDGET_MS, Optimization
from copilot_proxy.prompt.families import choose_family
from copilot_proxy.prompt.layout import Layout

LARGEST_PLANNED_IN_PLACE = 8192  # characters; waking a thread would take longer


class Completer:
    def __init__(
        self,
        engine: Engine,
        *,
        family: str | None = None,
        optimizations: frozenset[Optimization] = ALL_OPTIMIZATIONS,
        levers: frozenset[Optimization] = ALL_OPTIMIZATIONS,
        latency_budget: float = DEFAULT_LATENCY_BUDGET_MS / 1000,
    ) -> None:
        """With no family named, it is detected. The budget is in seconds, and 0 is no limit."""
        self.engine = engine
        self._family = family
        self._levers = levers & optimizations
        self._latency_budget = latency_budget
        self._desks: Desks | None = None

    async def close(self) -> None:
        if self._desks:
            await self._desks.close()
        await self.engine.close()

    async def check_health(self) -> None:
        await self.engine.check_health()
        self._desks_for(await self.engine.describe())

    async def start(self, request: CompletionRequest) -> Completion:
        """Check a request and plan its jobs, while a refusal can still be a status code."""
        model = await self.engine.describe()
        desk = self._desks_for(model).of(request.caller)
        layout, frame = desk.office.layout, partial(desk.frame, request.caller)
        plan = partial(make_plan, request=request, model=model, layout=layout, frame=frame)
        is_quick = request.size <= LARGEST_PLANNED_IN_PLACE
        plans = [
            plan(prompt) if is_quick else await asyncio.to_thread(plan, prompt)
            for prompt in request.prompts
        ]
        return Completion(desk, model, request, plans)

    def _desks_for(self, model: Model) -> Desks:
        # A remote engine may come back from a restart with another model.
        if self._desks is None or self._desks.office.model.tokenizer is not model.tokenizer:
            office = Office(
                generate=GivingWay(self.engine.generate, model).generate,
                model=model,
                layout=Layout(model.tokenizer, choose_family(model, self._family)),
                levers=self._levers,
                latency_budget=self._latency_budget,
            )
            self._desks = Desks(office)
        return self._desks

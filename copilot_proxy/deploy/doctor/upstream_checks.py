"""Whether each upstream answers and can be served, and whether replicas agree."""

import asyncio
from collections import Counter
from functools import partial

from copilot_proxy.backends import open_upstreams
from copilot_proxy.deploy.doctor.gpu_checks import CannotTell, Check
from copilot_proxy.engines.base import Engine, Model
from copilot_proxy.engines.replicas.replica import ReplicaIdentity, difference, identity_of
from copilot_proxy.errors import EngineFailure, SetupError
from copilot_proxy.settings import Settings


def upstream_checks(settings: Settings) -> list[Check]:
    """Return a check for each upstream. A bad address, tokenizer or CA raises SetupError."""
    engines = open_upstreams(settings)
    found: dict[str, ReplicaIdentity] = {}

    def check(address: str) -> str:
        try:
            model = asyncio.run(_describe(engines[address]))
        except EngineFailure as failure:
            raise SetupError(str(failure)) from None
        found[address] = identity_of(model)
        return f"{model.name} on {model.engine_name} at {address}, {model.context_length} tokens"

    checks: list[Check] = [
        (f"Upstream {number}", partial(check, address)) for number, address in enumerate(engines, 1)
    ]
    if len(engines) > 1:
        checks.append(("Replicas", partial(_check_agreement, found)))
    return checks


async def _describe(engine: Engine) -> Model:
    try:
        return await engine.describe()
    finally:
        await engine.close()


def _check_agreement(found: dict[str, ReplicaIdentity]) -> str:
    if len(found) < 2:
        raise CannotTell("fewer than two can be served")
    [(usual, _)] = Counter(found.values()).most_common(1)
    if odd := [f"{at}: {difference(own, usual)}" for at, own in found.items() if own != usual]:
        raise SetupError("; ".join(odd))
    return f"{len(found)} serve the same model"

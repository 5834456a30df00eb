import asyncio

import pytest

from copilot_proxy.completion.request import Caller
from copilot_proxy.edits.judge import Versions, preference
from copilot_proxy.edits.model import BackgroundModel
from copilot_proxy.engines.base import PromptRead, Score
from tests.scripted import ScriptedEngine, serving


def test_a_real_model_prefers_the_line_that_fits(smollm2_gguf):
    from copilot_proxy.engines.embedded.engine import EmbeddedEngine

    above = "def area(width, height):\n    return "
    fitting, odd = f"{above}width * height\n", f"{above}width * length\n"

    async def ask():
        engine = EmbeddedEngine(smollm2_gguf, name="m", context_length=256, num_threads=1)
        try:
            model = BackgroundModel(engine, await engine.describe(), Caller())
            return [await preference(model, Versions(*p)) for p in ((odd, fitting), (fitting, odd))]
        finally:
            await engine.close()

    towards, away = asyncio.run(ask())
    assert towards > 1
    assert away == pytest.approx(-towards, abs=0.1)


class Opinionated(ScriptedEngine):
    """Finds any text that holds a word unlikely, or never answers."""

    def __init__(self, disliked):
        super().__init__(score_from=True)
        self.disliked = disliked

    async def generate(self, job):
        self.jobs.append(job)
        if self.disliked is None:
            await asyncio.Event().wait()
        scored = bytes(job.prompt_ids[job.score_from :])
        yield PromptRead(0, (Score(-20.0 * (self.disliked in scored)),))


@pytest.mark.parametrize(
    ("disliked", "is_offered"), [(b"items", True), (b"rows", False), (None, True)]
)
def test_the_model_decides_a_close_case_in_the_background_unless_it_is_late(disliked, is_offered):
    before, now = (f"def total({name}):\n    return sum(items)\n" for name in ("items", "rows"))
    body = {"path": "a.py", "text": now, "line": 0, "history": [{"path": "a.py", "text": before}]}
    with serving(engine := Opinionated(disliked)) as server:
        unjudged = server.http.post("/v1/next-edit", json=body | {"min_confidence": 0}).json()
        assert not engine.jobs
        close = body | {"min_confidence": unjudged["edit"]["confidence"] - 0.01}
        assert bool(server.http.post("/v1/next-edit", json=close).json()["edit"]) == is_offered
    assert {job.is_background for job in engine.jobs} == {True}

"""Speculative requests on an engine that cannot drop a job, such as FasterTransformer."""

import asyncio

import pytest

from copilot_proxy.completion.completer import Completer
from copilot_proxy.completion.request import Caller
from tests.completion.oracle import Oracle, answer, request, settle


@pytest.mark.anyio
async def test_a_real_request_takes_over_the_job_instead_of_queueing_behind_it():
    engine, answers = Oracle(background_work=False), []
    completer = Completer(engine)
    engine.gate.clear()
    for caller in Caller(is_speculative=True), Caller():
        answers.append(asyncio.create_task(answer(completer, request("y = ", caller=caller))))
        await settle()
    engine.gate.set()
    speculative, real = await asyncio.gather(*answers)
    assert speculative.text == real.text != ""
    assert [job.is_background for job in engine.jobs] == [False]

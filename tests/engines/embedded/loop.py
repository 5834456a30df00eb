"""The engine's loop, to be stepped by hand."""

import random
from types import SimpleNamespace

import pytest

from copilot_proxy.engines.base import Job, Model, Token
from copilot_proxy.engines.embedded.drafting import DraftSizer
from copilot_proxy.engines.embedded.llama import LlamaContext
from copilot_proxy.engines.embedded.scheduler import Scheduler, batch_size
from copilot_proxy.engines.embedded.sequence import Sequence
from copilot_proxy.engines.embedded.slots import SwapSpace
from copilot_proxy.engines.embedded.speed import PassTimes
from copilot_proxy.engines.embedded.threads import ThreadTuner

CHUNK, CONTEXT = 32, 400


class Loop:
    def __init__(self, weights, num_slots=3, swap_bytes=2**24, token_cost=None, speed=1e6):
        """With a `token_cost`, it drafts as on a machine where that is a token's cost."""
        self.sizer = token_cost and DraftSizer(SimpleNamespace(token_cost=token_cost))
        self.context = LlamaContext(
            weights,
            context_length=CONTEXT,
            num_slots=num_slots,
            batch_size=batch_size(CHUNK, num_slots),
            num_threads=1,
        )
        self.model = Model(name="tiny", tokenizer=weights.read_tokenizer(), context_length=CONTEXT)
        times = PassTimes(speed)
        times.note = lambda *_: None  # the batches must not depend on this machine's load
        self.scheduler = Scheduler(
            self.context,
            ThreadTuner(1),
            times,
            num_slots=num_slots,
            chunk_size=CHUNK,
            swap=SwapSpace(swap_bytes),
        )
        self.batches = []
        decode = self.context.decode

        def recording(spans):
            self.batches.append([len(span.token_ids) for span in spans])
            return decode(spans)

        self.context.decode = recording

    def add(self, prompt, num_new=4, **options):
        events = []
        job = Job(prompt_ids=tuple(prompt), max_new_tokens=num_new, logprobs=0, **options)
        sequence = Sequence(job, self.model, events.append, self.sizer)
        self.scheduler.add(sequence)
        return sequence, events

    def run(self):
        while not self.scheduler.is_idle:
            self.scheduler.step()

    def complete(self, prompt, num_new=4, **options):
        _, events = self.add(prompt, num_new, **options)
        self.run()
        return events

    def assert_is_as_if_cold(self, prompt, answer):
        """Each token has the score that a cold cache gives it."""
        cold = self.complete([*prompt, *(token.id for token in answer)], 0, score_prompt=True)[0]
        expected = [score.logprob for score in cold.scores[-len(answer) :]]
        assert cold.num_cached == 0
        assert [token.score.logprob for token in answer] == pytest.approx(expected, abs=0.03)


def prompt_of(length, seed=0):
    return random.Random(seed).choices(range(1, 250), k=length)


def tokens(events):
    return [event for event in events if isinstance(event, Token)]

"""A remote engine whose server counts, and fails, hangs or freezes when told to."""

import asyncio

from copilot_proxy.engines.base import Finish, Model, PromptRead, Token
from copilot_proxy.engines.remote import RemoteConnection, RemoteEngine, Served
from copilot_proxy.errors import EngineUnavailable
from tests.scripted import byte_tokenizer

MODEL = Model(name="counter", tokenizer=byte_tokenizer(), context_length=20, max_parallel_jobs=2)


class Counting(RemoteEngine):
    def __init__(self, address="node", *, gives_ids=True):
        super().__init__(RemoteConnection(address))
        self.model, self.gives_ids = MODEL, gives_ids
        self.look_error = None
        self.fails_after, self.error = None, EngineUnavailable("lost")
        self.answers_looks, self.answers_jobs = asyncio.Event(), asyncio.Event()
        self.thaw()
        self.jobs = []

    def set_down(self, is_down=True):
        self.look_error = EngineUnavailable("it is down") if is_down else None

    def freeze(self):
        self.answers_looks.clear()
        self.answers_jobs.clear()

    def thaw(self):
        self.answers_looks.set()
        self.answers_jobs.set()

    async def _look(self, known, *, has_been_away):
        await self.answers_looks.wait()
        if self.look_error:
            raise self.look_error
        return Served(None, self.model, _Runner(self))


class _Runner:
    def __init__(self, engine):
        self.engine = engine

    async def generate(self, job):
        engine = self.engine
        engine.jobs.append(job)
        last = (*job.prompt_ids, *job.forced_start)[-1]
        ids = [*job.forced_start, *range(last + 1, last + 1 + job.max_new_tokens)]
        tokens = [Token(bytes([id_]), id_ if engine.gives_ids else None) for id_ in ids]
        for number, event in enumerate([PromptRead(0), *tokens, Finish("length")]):
            await engine.answers_jobs.wait()
            if number == engine.fails_after:
                raise engine.error
            engine.watchdog.note_reply()
            yield event

    async def close(self):
        pass

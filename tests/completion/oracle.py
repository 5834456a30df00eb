"""An engine whose every byte depends on all that it was shown, so that stale text cannot hide."""

import asyncio
import zlib
from contextlib import aclosing

from copilot_proxy.completion.request import Caller, CompletionRequest, Editor
from copilot_proxy.engines.base import Abilities, Finish, Model, PromptRead, Token
from tests.scripted import byte_tokenizer

INFILL = ["<fim_prefix>", "<fim_suffix>", "<fim_middle>"]
ALPHABET = b"aabbccdd  ((),\n"


class Oracle:
    def __init__(
        self, *, infill=False, speed=None, background_work=True, forced_start=True, **model
    ):
        self.model = Model(
            name="oracle",
            tokenizer=byte_tokenizer(*INFILL * infill, words=[b"aab", b"cd", b" a", b"\n  a"]),
            context_length=8192,
            abilities=Abilities(background_work=background_work, forced_start=forced_start),
            prefill_speed=speed,
            **model,
        )
        self.jobs, self.running = [], []
        self.gate = asyncio.Event()
        self.gate.set()
        self.tokens_until_pause = -1

    @property
    def real_jobs(self):
        return [job for job in self.jobs if not job.is_background]

    async def describe(self):
        return self.model

    async def close(self):
        pass

    async def generate(self, job):
        self.jobs.append(job)
        self.running.append(job)
        try:
            await self.gate.wait()
            yield PromptRead(0)
            text, written = self._context(job.prompt_ids) + job.forced_start, b""
            if job.forced_start:
                yield Token(job.forced_start)
            for _ in range(job.max_new_tokens):
                await asyncio.sleep(0)
                await self.gate.wait()
                if not (data := _next_token(text)):
                    break
                yield Token(data)
                text, written = text + data, written + data
                self.tokens_until_pause -= 1
                if not self.tokens_until_pause:
                    self.gate.clear()
                if any(stop.encode() in written for stop in job.stops):
                    break
            else:
                yield Finish("length")
                return
            yield Finish("stop")
        finally:
            self.running.remove(job)

    def _context(self, ids):
        """With the suffix first, so that typed and written text count alike."""
        markers = self.model.tokenizer.markers
        if markers.get(INFILL[0]) not in ids:
            return bytes(id_ for id_ in ids if id_ < 256)
        prefix, suffix, middle = (ids.index(markers[marker]) for marker in INFILL)
        parts = ids[suffix + 1 : middle], b"|", ids[prefix + 1 : suffix], ids[middle + 1 :]
        return b"".join(map(bytes, parts))


def _next_token(text):
    """Where a token ends depends on the text alone, wherever the writing began."""
    data = b""
    while (number := zlib.crc32(text + data)) % 97:
        data += bytes([ALPHABET[number // 97 % len(ALPHABET)]])
        if zlib.crc32(text + data) % 2:
            break
    return data


def request(prefix, *, suffix="", snippets=(), max_tokens=12, caller=None, **options):
    return CompletionRequest(
        prompts=(prefix,),
        suffix=suffix,
        editor=Editor(language="python", snippets=snippets),
        max_tokens=max_tokens,
        caller=caller or Caller(),
        **options,
    )


async def answer(completer, request):
    return await finished(await completer.start(request))


async def finished(completion):
    """The completion, with its first choice's text and finish reason."""
    async with aclosing(completion.deltas()) as deltas:
        parts = [delta async for delta in deltas if delta.index == 0]
    completion.text = "".join(part.text for part in parts)
    completion.finish_reason = parts[-1].finish_reason
    return completion


async def settle():
    """Let every task run until it waits for something outside."""
    for _ in range(1000):
        await asyncio.sleep(0)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110 (planning is on a thread)
            await asyncio.sleep(0.001)

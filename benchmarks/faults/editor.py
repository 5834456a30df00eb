"""An editor that asks at every key, hangs up on the request before, and checks each reply."""

import asyncio
import json
import math
import random
import re
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import httpx

from benchmarks.faults.model import words_of
from copilot_proxy.network.client import NoAnswer, ServerClient

KEY_SECONDS, KEY_SPREAD = 0.17, 0.4
THINKING_SECONDS = 1.0, 20.0  # before each line
LONGEST_KEY_SECONDS = 0.5  # after so long with no request open, the editor is not waiting
NUM_LINES_ABOVE = 4
SURPRISE = 0.5  # the share of words that are not the one suggested


@dataclass
class Tally:
    outcomes: Counter[str] = field(default_factory=Counter)
    longest_gap: float = 0.0


class Editor:
    def __init__(self, client: ServerClient, number: int, tally: Tally) -> None:
        self._client, self._tally = client, tally
        self._words, self._chance = words_of(number), random.Random(number)
        self._unserved_since = self._waiting_until = math.inf

    @property
    def gap(self) -> float:
        """How long it has typed or waited since its first key that got no right reply."""
        return max(min(time.monotonic(), self._waiting_until) - self._unserved_since, 0)

    async def type_on(self) -> None:
        request: asyncio.Future[None] = asyncio.Future()
        request.set_result(None)
        try:
            for pause, prompt, expected in self._keys():
                await asyncio.sleep(pause)
                if request.cancel():
                    self._tally.outcomes["hung up"] += 1
                else:
                    request.result()
                self._unserved_since, self._waiting_until = time.monotonic() - self.gap, math.inf
                request = asyncio.create_task(self._ask(prompt, expected))
        finally:
            request.cancel()
            await self._client.close()

    def _keys(self) -> Iterator[tuple[float, str, str]]:
        """The pause before each key, the text after it, and the rest of the line as is right."""
        chance, words, lines = self._chance, self._words, [""] * NUM_LINES_ABOVE
        while True:
            above, pause = "".join(lines[-NUM_LINES_ABOVE:]), chance.uniform(*THINKING_SECONDS)
            place = chance.randrange(len(words) - 1)
            line = words[place]
            for _ in range(chance.randint(2, 8)):
                rest = "".join(words[place + 1 :])
                for size in range(len(words[0])):  # only a word's last letter can surprise
                    yield pause, above + line + rest[:size], rest[size:]
                    pause = KEY_SECONDS * chance.lognormvariate(0, KEY_SPREAD)
                is_surprise = chance.random() < SURPRISE or place + 2 == len(words)
                place = chance.randrange(len(words) - 1) if is_surprise else place + 1
                line += words[place]
            lines = [*lines[-NUM_LINES_ABOVE:], line + "\n"]

    async def _ask(self, prompt: str, expected: str) -> None:
        body = {"prompt": prompt, "suffix": "", "stop": ["\n"], "max_tokens": 6, "temperature": 0}
        try:
            reply = await self._client.call(None, body | {"stream": self._chance.random() < 0.5})
        except NoAnswer:
            outcome = "dropped"
        else:
            outcome = judge(reply, expected)
            if outcome == "wrong":
                print(
                    f"After {prompt[-12:]!r}, not {expected[:24]!r}: {reply.text}", file=sys.stderr
                )
        self._tally.outcomes[outcome] += 1
        self._waiting_until = time.monotonic() + LONGEST_KEY_SECONDS
        if outcome == "right":
            self._tally.longest_gap = max(self._tally.longest_gap, self.gap)
            self._unserved_since = math.inf


def judge(reply: httpx.Response, expected: str) -> str:
    parts = [json.loads(part) for part in re.findall(r"(?m)^(?:data: )?(\{.*)", reply.text)]
    if not reply.is_success or any("error" in part for part in parts):
        return f"failed ({reply.status_code})"
    text = "".join(choice["text"] for part in parts for choice in part["choices"])
    return "wrong" if not expected.startswith(text) else "right" if text else "empty"

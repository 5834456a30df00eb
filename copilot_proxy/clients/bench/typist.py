"""A person who types at a real pace, never waits, and presses Tab on ghost text that is right."""

import asyncio
import math
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from copilot_proxy.clients.bench.ghost import GhostLine
from copilot_proxy.clients.bench.passages import TypingPassage, last_lines
from copilot_proxy.clients.evaluation.client import CompletionClient
from copilot_proxy.clients.evaluation.parsing import LANGUAGES

PREFIX_LENGTH, SUFFIX_LENGTH = 4000, 1000  # characters
MAX_TOKENS = 48


@dataclass(frozen=True, slots=True)
class TypingPace:
    """The pauses between keys, in seconds."""

    key: float = 0.17  # the median of a lognormal
    sigma: float = 0.4
    after_tab: float = 0.3
    before_line: float = 0.8
    before_file: float = 1.5


@dataclass(slots=True)
class Tally:
    """What happened in one passage."""

    num_lines: int = 0
    num_late: int = 0  # keys pressed before the answer to the key before had come
    gains: list[int] = field(default_factory=list)  # characters, for each key
    verdicts: list[bool] = field(default_factory=list)  # for each distinct ghost text
    waits: list[float] = field(default_factory=list)  # seconds from a key to the next answer


@dataclass(frozen=True, slots=True)
class Typist:
    editor: CompletionClient
    pace: TypingPace = field(default_factory=TypingPace)
    # The editor hangs up at each key. If not, it lets a request finish before it sends the next.
    hangs_up: bool = True

    async def type(self, passage: TypingPassage) -> Tally:
        tally = Tally(num_lines=len(passage.lines))
        async with self.editor:
            for start, end in passage.lines:
                is_first = (start, end) == passage.lines[0]
                pause = self.pace.before_file if is_first else self.pace.before_line
                line = GhostLine(passage.text[start:end])
                await self._type_line(line, partial(request_at, passage, start), pause, tally)
        return tally

    async def _type_line(
        self,
        line: GhostLine,
        request: Callable[[int], dict[str, object]],
        pause: float,
        tally: Tally,
    ) -> None:
        # Drawn by place and not by key, so that every server meets the same rhythm.
        chance, pace = random.Random(line.text), self.pace
        gaps = [pace.key * math.exp(chance.gauss(0, pace.sigma)) for _ in line.text]
        unanswered: dict[int, float] = {}  # from a cursor to the time at which it was reached

        async def keep_asking() -> None:
            while unanswered:
                cursor = line.cursor
                line.show(await self.editor.ask(request(cursor)), cursor)
                answered = [earlier for earlier in unanswered if earlier <= cursor]
                tally.waits += (time.perf_counter() - unanswered.pop(c) for c in answered)

        asking = None
        try:
            while True:
                unanswered[line.cursor] = time.perf_counter()
                if asking is None or asking.done() or self.hangs_up:
                    await _hang_up(asking)
                    asking = asyncio.create_task(keep_asking())
                await asyncio.sleep(pause)
                if line.is_finished:
                    break
                tally.num_late += line.cursor in unanswered
                tally.gains.append(gain := line.press())
                pause = pace.after_tab if gain > 1 else gaps[line.cursor - 1]
        finally:
            await _hang_up(asking)
        # The line's end cuts these waits short, which flatters a slow server.
        tally.waits += (time.perf_counter() - since for since in unanswered.values())
        tally.verdicts += line.verdicts


def request_at(passage: TypingPassage, line_start: int, cursor: int) -> dict[str, object]:
    """Build the request that Copilot would send. Lines yet to be typed are not in the file."""
    below = passage.text[passage.lines[-1][1] :][:SUFFIX_LENGTH]
    language = LANGUAGES.get(passage.path.suffix.lower(), "")
    return {
        "prompt": last_lines(passage.text[: line_start + cursor], PREFIX_LENGTH),
        "suffix": below[: below.rfind("\n") + 1],
        "stop": ["\n"],
        "max_tokens": MAX_TOKENS,
        "extra": {"language": language, "context": [f"Path: {passage.path.name}"]},
    }


async def _hang_up(asking: "asyncio.Task[None] | None") -> None:
    """Cancel the request in flight. If it had already failed, raise its error."""
    if asking is not None:
        asking.cancel()
        await asyncio.wait([asking])
        if not asking.cancelled():
            asking.result()

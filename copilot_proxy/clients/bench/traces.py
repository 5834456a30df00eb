"""Fixed traces of an editor's requests while a person types by hand, and their timed replay."""

import asyncio
import random
import statistics
import string
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from copilot_proxy.clients.bench.passages import (
    TypingPassage,
    TypingPoint,
    choose_passages,
    last_lines,
)
from copilot_proxy.clients.evaluation.client import CompletionClient
from copilot_proxy.clients.evaluation.scoring import Summary, percentile

WINDOW = 4000  # characters
COPILOT_WINDOW, COPILOT_SUFFIX, COPILOT_SNIPPET = 24_000, 3000, 1000  # about 7,000 tokens in all
CHARACTERS_PER_COPILOT_KEY = 4  # a plain server takes seconds over each block
TYPO_RATE = 0.05
PAUSE_SECONDS = 0.12  # between two keys
WHOLE: dict[str, object] = {"min_confidence": 0}  # only the whole rest of a line counts as right


@dataclass(frozen=True, slots=True, kw_only=True)
class TraceKey:
    body: dict[str, object]
    rest: str | None  # the right suggestion; None after a typo
    path: Path
    waits: bool = True  # False: the next key comes on time, and disconnects this request


@dataclass(frozen=True, slots=True)
class Trace:
    keys: Callable[[Sequence[TypingPassage]], Iterator[TraceKey]]
    num_files: int
    num_lines: int
    characters_above: int = WINDOW


def choose_traces(
    names: Sequence[str], path: Path | None, *, seed: int, num_files: int | None = None
) -> dict[str, list[TraceKey]]:
    traces = {}
    for name in names:
        trace = TRACES[name]
        passages = choose_passages(
            path,
            num_files or trace.num_files,
            num_lines=trace.num_lines,
            characters_above=trace.characters_above,
            # A file that an earlier trace had left in the server's cache would not be new.
            seed=seed * len(TRACES) + list(TRACES).index(name),
        )
        traces[name] = list(trace.keys(passages))
    return traces


def _typing(passages: Sequence[TypingPassage]) -> Iterator[TraceKey]:
    for passage in passages:
        for line in passage.lines:
            yield from (_key(passage, place) for place in passage.places(line))


def _hurried(passages: Sequence[TypingPassage]) -> Iterator[TraceKey]:
    """Wait only at a line's end, so that even a slow server answers at last."""
    return (replace(key, waits=len(key.rest or "") == 1) for key in _typing(passages))


def _copilot(passages: Sequence[TypingPassage]) -> Iterator[TraceKey]:
    for passage in passages:
        for number, line in enumerate(passage.lines):
            # As Copilot's choice of snippets does, this changes from line to line.
            snippet = passage.text[number * COPILOT_SNIPPET :][:COPILOT_SNIPPET]
            context = [f"Path: {passage.path.name}", f"Compare this snippet from other:\n{snippet}"]
            for place in list(passage.places(line))[::CHARACTERS_PER_COPILOT_KEY]:
                body = {
                    "prompt": last_lines(place.above, COPILOT_WINDOW),
                    "suffix": place.below[:COPILOT_SUFFIX],
                    "extra": {"context": context},
                    "stop": ["\n\n"],
                    "max_tokens": 64,
                }
                yield TraceKey(body=body | WHOLE, rest=place.rest, path=passage.path)


def _two_files(passages: Sequence[TypingPassage]) -> Iterator[TraceKey]:
    chance = random.Random(0)
    for lines in zip(*(passage.lines for passage in passages), strict=True):
        for passage, line in zip(passages, lines, strict=True):
            for place in passage.places(line):
                yield (key := _key(passage, place))
                if chance.random() < TYPO_RATE:
                    wrong = chance.choice(string.ascii_lowercase.replace(place.rest[0], ""))
                    typo = _key(passage, place._replace(above=place.above + wrong))
                    yield from (replace(typo, rest=None), key)


def _key(passage: TypingPassage, place: TypingPoint) -> TraceKey:
    prompt = last_lines(place.above, WINDOW)
    body = {"prompt": prompt, "suffix": "", "stop": ["\n"], "max_tokens": 48} | WHOLE
    return TraceKey(body=body, rest=place.rest, path=passage.path)


TRACES = {
    "typing": Trace(_typing, num_files=4, num_lines=3),
    "hurried": Trace(_hurried, num_files=2, num_lines=3),
    "copilot": Trace(_copilot, num_files=1, num_lines=3, characters_above=COPILOT_WINDOW),
    "two-files": Trace(_two_files, num_files=2, num_lines=2),
}


@dataclass(frozen=True, slots=True)
class Wait:
    key: TraceKey
    seconds: float  # until a suggestion was shown, for this key or for a later one
    text: str | None  # None: the next key came first

    @property
    def is_right(self) -> bool:
        return self.text is not None and self.text.partition("\n")[0].rstrip() == self.key.rest


async def replay(editor: CompletionClient, keys: Iterable[TraceKey]) -> list[Wait]:
    """Send the keys, whatever the answers are, and time the wait for each."""
    waits: list[Wait] = []
    unanswered: list[tuple[TraceKey, float]] = []
    async with editor:
        for key in keys:
            pressed_at = time.perf_counter()
            patience = None if key.waits else PAUSE_SECONDS
            try:
                text = await asyncio.wait_for(editor.ask(key.body), patience)
            except asyncio.TimeoutError:
                unanswered.append((key, pressed_at))
                continue
            now = time.perf_counter()
            waits += (Wait(earlier, now - since, None) for earlier, since in unanswered)
            waits.append(Wait(key, now - pressed_at, text))
            unanswered.clear()
            await asyncio.sleep(PAUSE_SECONDS - (0 if key.waits else now - pressed_at))
    return waits


def summarise(waits: Sequence[Wait]) -> Summary:
    milliseconds = [1000 * wait.seconds for wait in waits]
    firsts = {wait.key.path: 1000 * wait.seconds for wait in reversed(waits)}
    judged = [wait for wait in waits if wait.key.rest is not None]
    return {
        "keys": len(waits),
        "mean_ms": statistics.fmean(milliseconds),
        "median_ms": statistics.median(milliseconds),
        "p90_ms": percentile(milliseconds, 0.9),
        "new_file_ms": statistics.fmean(firsts.values()),
        "right": statistics.fmean(wait.is_right for wait in judged),
    }

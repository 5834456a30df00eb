"""Fixed traces: the requests that an editor sends while every character is typed by hand."""

import random
import string
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from copilot_proxy.clients.bench.passages import Passage, TypingPoint, choose_passages, last_lines

WINDOW = 4000  # characters
COPILOT_WINDOW, COPILOT_SUFFIX, COPILOT_SNIPPET = 24_000, 3000, 1000  # about 7,000 tokens in all
CHARACTERS_PER_COPILOT_KEY = 4  # a plain server takes seconds over each block
TYPO_RATE = 0.05
WHOLE: dict[str, object] = {"min_confidence": 0}  # only the whole rest of a line counts as right


@dataclass(frozen=True, slots=True, kw_only=True)
class Key:
    body: dict[str, object]
    rest: str | None  # the right suggestion; None after a typo
    path: Path
    waits: bool = True  # False: the next key comes on time, and disconnects this request


@dataclass(frozen=True, slots=True)
class Trace:
    keys: Callable[[Sequence[Passage]], Iterator[Key]]
    num_files: int
    num_lines: int
    characters_above: int = WINDOW


def choose_traces(
    names: Sequence[str], path: Path | None, *, seed: int, num_files: int | None = None
) -> dict[str, list[Key]]:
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


def _typing(passages: Sequence[Passage]) -> Iterator[Key]:
    for passage in passages:
        for line in passage.lines:
            yield from (_key(passage, place) for place in passage.places(line))


def _hurried(passages: Sequence[Passage]) -> Iterator[Key]:
    """The typist waits only at a line's end, so that even a slow server answers at last."""
    return (replace(key, waits=len(key.rest or "") == 1) for key in _typing(passages))


def _copilot(passages: Sequence[Passage]) -> Iterator[Key]:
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
                yield Key(body=body | WHOLE, rest=place.rest, path=passage.path)


def _two_files(passages: Sequence[Passage]) -> Iterator[Key]:
    chance = random.Random(0)
    for lines in zip(*(passage.lines for passage in passages), strict=True):
        for passage, line in zip(passages, lines, strict=True):
            for place in passage.places(line):
                yield (key := _key(passage, place))
                if chance.random() < TYPO_RATE:
                    wrong = chance.choice(string.ascii_lowercase.replace(place.rest[0], ""))
                    typo = _key(passage, place._replace(above=place.above + wrong))
                    yield from (replace(typo, rest=None), key)


def _key(passage: Passage, place: TypingPoint) -> Key:
    prompt = last_lines(place.above, WINDOW)
    body = {"prompt": prompt, "suffix": "", "stop": ["\n"], "max_tokens": 48} | WHOLE
    return Key(body=body, rest=place.rest, path=passage.path)


TRACES = {
    "typing": Trace(_typing, num_files=4, num_lines=3),
    "hurried": Trace(_hurried, num_files=2, num_lines=3),
    "copilot": Trace(_copilot, num_files=1, num_lines=3, characters_above=COPILOT_WINDOW),
    "two-files": Trace(_two_files, num_files=2, num_lines=2),
}

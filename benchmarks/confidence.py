"""Fits the confidence cut: the typist without clocks, on the tuning projects, for several rules.

Each rule is MIN_CONFIDENCE,CHARACTERS_AT_STAKE,MOST_AT_STAKE,FEWEST_KEYS_SAVED.
"""

import argparse
import asyncio
import shelve
import tempfile
from collections.abc import AsyncGenerator, MutableMapping
from dataclasses import replace
from pathlib import Path

from benchmarks.typist import choose_passages
from copilot_proxy.api.dialects.openai import CompletionBody
from copilot_proxy.clients.bench.figures import figures
from copilot_proxy.clients.bench.ghost import GhostLine
from copilot_proxy.clients.bench.passages import TypingPassage, last_lines
from copilot_proxy.clients.bench.typist import Tally, request_at
from copilot_proxy.clients.evaluation.report import print_table, with_progress
from copilot_proxy.completion import confidence
from copilot_proxy.completion.completer import Completer
from copilot_proxy.engines.base import Event, Finish, Job, Token
from copilot_proxy.engines.embedded.engine import EmbeddedEngine
from copilot_proxy.engines.resuming import resume
from copilot_proxy.model_store import ModelStore
from copilot_proxy.settings import load_settings

CHARACTERS_ABOVE = 2400  # about what the window holds, on average, at a real pace
CONSTANTS = "CHARACTERS_AT_STAKE", "MOST_AT_STAKE", "FEWEST_KEYS_SAVED"
TODAY = ",".join(str(getattr(confidence, name)) for name in CONSTANTS)


class RememberingEngine(EmbeddedEngine):
    """Works out each token once, whichever rule asks for it."""

    memory: MutableMapping[str, list[Event]]

    async def generate(self, job: Job) -> AsyncGenerator[Event, None]:
        rest: Job | None = job
        while rest:
            key = f"{hash(rest.prompt_ids)} {rest.forced_start!r}"
            if key not in self.memory:
                one = super().generate(replace(rest, max_new_tokens=1, logprobs=10))
                self.memory[key] = [event async for event in one]
            events = self.memory[key]
            tokens = [event for event in events if isinstance(event, Token)]
            for token in tokens:
                yield token
            if events[-1] == Finish("stop"):
                yield events[-1]
                return
            rest = resume(rest, tokens, self.model.tokenizer, self.model.context_length)
        yield Finish("length")


async def type_passage(engine: RememberingEngine, passage: TypingPassage, rule: str) -> Tally:
    min_confidence, *constants = map(float, rule.split(","))
    vars(confidence).update(zip(CONSTANTS, constants, strict=True))
    completer, tally = Completer(engine, latency_budget=0), Tally(len(passage.lines), waits=[0])
    above = passage.text[: passage.lines[0][0]]
    top = len(above) - len(last_lines(above, CHARACTERS_ABOVE))
    for start, end in passage.lines:
        line = GhostLine(passage.text[start:end])
        while True:
            prompt = passage.text[top : start + line.cursor]
            fields = request_at(passage, start, line.cursor) | {"prompt": prompt}
            request = CompletionBody.model_validate(fields).to_request()
            caller = replace(request.caller, wants_full_context=True)
            request = replace(request, caller=caller, min_confidence=min_confidence)
            deltas = (await completer.start(request)).deltas()
            line.show("".join([delta.text async for delta in deltas]), line.cursor)
            if line.is_finished:
                break
            tally.gains.append(line.press())
        tally.verdicts += line.verdicts
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rules", nargs="*", default=[f"{c},{TODAY}" for c in (0.3, 0.5, 0.7)])
    parser.add_argument("--model", default="smollm2-135m")
    parser.add_argument("--files", type=int, default=36)
    parser.add_argument("--memory", type=Path, help="keeps one model's tokens for the next run")
    options = parser.parse_args()

    gguf = ModelStore(load_settings({}).cache_dir).get(options.model).path
    engine = RememberingEngine(gguf, name=options.model, num_slots=1)
    tallies: dict[str, list[Tally]] = {rule: [] for rule in options.rules}
    with (
        tempfile.TemporaryDirectory() as scratch,
        shelve.open(options.memory or Path(scratch, "tokens")) as engine.memory,
    ):
        for passage in with_progress(choose_passages("tuning", options.files, seed=0), "files"):
            for rule, results in tallies.items():
                results.append(asyncio.run(type_passage(engine, passage, rule)))
    names = "saved", "right", "wrong_a_line", "characters_a_tab"
    print_table({rule: {n: figures(rows).get(n) for n in names} for rule, rows in tallies.items()})


if __name__ == "__main__":
    main()

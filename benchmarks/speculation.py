"""Decoding with and without drafts, in turn, on a real model and code that we did not write."""

import argparse
import asyncio
import itertools
import random
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from copilot_proxy.engines.base import Job, Sampling, Token
from copilot_proxy.engines.embedded.engine import EmbeddedEngine
from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.model_store import ModelStore
from copilot_proxy.prompt.healing import num_to_back_up
from copilot_proxy.settings import load_settings

PROMPT_TOKENS, NEW_TOKENS, COPY_START, KEYS, SUGGESTION_TOKENS = 384, 64, 32, 24, 4
KEY_STRIDE = 5  # the server answers most keys from an earlier suggestion
LIBRARY = Path(argparse.__file__).parent


def jobs_for(ids: list[int], tokenizer: Tokenizer) -> Iterator[tuple[str, Job]]:
    prompt = tuple(ids[:PROMPT_TOKENS])
    warm = Sampling(temperature=1, seed=0)
    yield "new code, greedy", Job(prompt_ids=prompt, max_new_tokens=NEW_TOKENS)
    yield "new code, sampled", Job(prompt_ids=prompt, max_new_tokens=NEW_TOKENS, sampling=warm)
    for count in range(1, KEYS * KEY_STRIDE, KEY_STRIDE):
        typed = tokenizer.decode(ids[PROMPT_TOKENS:])[:count].decode(errors="ignore")
        text = tokenizer.encode(tokenizer.decode(prompt).decode(errors="ignore") + typed)
        end = len(text) - num_to_back_up(text, tokenizer)
        healed, kept = tokenizer.decode(text[end:]), tuple(text[:end])
        job = Job(prompt_ids=kept, max_new_tokens=SUGGESTION_TOKENS, forced_start=healed)
        yield "keystrokes", job
    copying = (*prompt, *tokenizer.encode("\n\n"), *prompt[:COPY_START])
    yield "copying the prompt", Job(prompt_ids=copying, max_new_tokens=NEW_TOKENS)


async def run(engine: EmbeddedEngine, job: Job) -> list[int | None]:
    return [event.id async for event in engine.generate(job) if isinstance(event, Token)]


async def compare(engines: list[EmbeddedEngine], files: list[Path]) -> None:
    tokenizer, turns = engines[0].model.tokenizer, itertools.cycle([(0, 1), (1, 0)])
    seconds: list[dict[str, float]] = [{}, {}]
    num_jobs, num_same, num_tokens = Counter[str](), Counter[str](), Counter[str]()
    for file in files:
        text = file.read_text(encoding="utf-8")
        ids = tokenizer.encode(text[text.index("\n", len(text) // 2) + 1 :])
        for kind, job in jobs_for(ids, tokenizer):
            answers = []
            for side in next(turns):
                if kind != "keystrokes":  # only decoding is timed
                    await run(engines[side], Job(prompt_ids=job.prompt_ids, max_new_tokens=0))
                started_at = time.perf_counter()
                answers.append(await run(engines[side], job))
                seconds[side][kind] = seconds[side].get(kind, 0) + time.perf_counter() - started_at
            num_jobs[kind] += 1
            num_same[kind] += answers[0] == answers[1]
            num_tokens[kind] += len(answers[0])
    for kind, count in num_tokens.items():
        plain, drafted = (count / side[kind] for side in seconds)
        print(
            f"{kind}: {plain:.1f} tokens/s, and {drafted:.1f} with drafts ({drafted / plain:.2f}x);"
            f" the same text in {num_same[kind]} of {num_jobs[kind]}"
        )
    for engine in engines:
        await engine.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="smollm2-360m")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--files", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    path = ModelStore(load_settings({}).cache_dir).get(options.model).path
    engines = [
        EmbeddedEngine(path, name=options.model, num_threads=options.threads, drafts=drafts)
        for drafts in (False, True)
    ]
    files = sorted(path for path in LIBRARY.glob("*.py") if path.stat().st_size > 20_000)
    asyncio.run(compare(engines, random.Random(options.seed).sample(files, options.files)))


if __name__ == "__main__":
    main()

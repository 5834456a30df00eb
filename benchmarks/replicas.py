"""Three llama-servers under a typing load, one killed and restarted, against a single one.

python -m benchmarks.replicas [--model NAME] [--editors N] [--keys N]

llama-server must be on PATH. Cache reuse comes from the replicas' own counters.
"""

import argparse
import itertools
import json
import re
import sys
import time
import uuid
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from benchmarks.servers import Server, our_server
from copilot_proxy.clients.bench.passages import TypingPassage, choose_passages
from copilot_proxy.clients.bench.traces import PAUSE_SECONDS
from copilot_proxy.model_store import ModelStore
from copilot_proxy.settings import load_settings
from tests.engines.upstream.process import LlamaServer

CHARACTERS_ABOVE = 600
MAX_LOSS = 0.1
# So that every key reaches a replica, with its whole prompt.
NO_SHORT_CUTS = ("--without", "typed-through", "--latency-budget", 0)


@dataclass
class Result:
    outcomes: list[str] = field(default_factory=list)
    prompt_sizes: list[int] = field(default_factory=list)
    num_read: int = 0
    is_taken_back: bool | None = None

    @property
    def reuse(self) -> float:
        return 1 - self.num_read / sum(self.prompt_sizes)


def type_passage(
    proxy: Server, passage: TypingPassage, num_keys: int, editor: str, to: Result
) -> None:
    """With no editor named, each key looks like another editor's."""
    top = passage.text.find("\n", passage.lines[0][0] - CHARACTERS_ABOVE) + 1
    places = (place for line in passage.lines for place in passage.places(line))
    for place in itertools.islice(places, num_keys):
        outcome, num_prompt = ask(proxy, place.above[top:], editor or uuid.uuid4().hex)
        to.outcomes.append(outcome)
        to.prompt_sizes.append(num_prompt)
        time.sleep(PAUSE_SECONDS)


def ask(proxy: Server, prompt: str, editor: str) -> tuple[str, int]:
    body = {"prompt": prompt, "suffix": "", "stop": ["\n"], "max_tokens": 6, "temperature": 0}
    body |= {"stream": True, "stream_options": {"include_usage": True}}
    reply = proxy.http.post("/v1/completions", json=body, headers={"X-Editor-Id": editor})
    events = [json.loads(data) for data in re.findall(r"(?m)^data: (\{.*)", reply.text)]
    if reply.status_code == 200 and "error" not in events[-1]:
        return "answered", events[-1]["usage"]["prompt_tokens"]
    return "failed streaming" if len(events) > 1 else "failed", 0


def num_read_by(replica: LlamaServer) -> int:
    metrics = httpx.get(f"{replica.url}/metrics", trust_env=False, timeout=120).text
    return int(float(re.findall(r"(?m)^llamacpp:prompt_tokens_total (\S+)", metrics)[0]))


def run(
    model: Path, passages: Sequence[TypingPassage], num_keys: int, *, size: int, names_editors: bool
) -> Result:
    result, total = Result(), len(passages) * num_keys
    with ExitStack() as stack, ThreadPoolExecutor(len(passages)) as pool:
        flags = ("--metrics", "--alias", "model")
        replicas = [
            stack.enter_context(LlamaServer(model, *flags, context=512, slots=len(passages)))
            for _ in range(size)
        ]
        upstreams = ("--engine", "openai", "--upstream", ",".join(each.url for each in replicas))
        proxy = stack.enter_context(our_server("model", *upstreams, *NO_SHORT_CUTS))
        while not all(map(num_read_by, replicas)):  # each reads a little as it joins
            time.sleep(0.1)
        result.num_read = -sum(map(num_read_by, replicas))
        editors = [str(number) if names_editors else "" for number in range(len(passages))]
        typists = [
            pool.submit(type_passage, proxy, passage, num_keys, editor, result)
            for passage, editor in zip(passages, editors, strict=True)
        ]

        def wait_for(share: float) -> None:
            while len(result.outcomes) < share * total and not all(t.done() for t in typists):
                time.sleep(0.01)

        victim = None
        if size > 1:
            wait_for(1 / 3)
            victim = max(replicas, key=num_read_by)
            result.num_read += num_read_by(victim)
            victim.kill()
            wait_for(1 / 2)
            victim.start()
        for typist in typists:
            typist.result()
        result.num_read += sum(map(num_read_by, replicas))
        if victim:
            before = num_read_by(victim)
            newcomers = (ask(proxy, "import", uuid.uuid4().hex) for _ in range(30))
            result.is_taken_back = any(num_read_by(victim) > before for _ in newcomers)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="smollm2-135m")
    parser.add_argument("--editors", type=int, default=6)
    parser.add_argument("--keys", type=int, default=30, help="for each editor")
    options = parser.parse_args()
    model = ModelStore(load_settings({}).cache_dir).get(options.model).path
    passages = choose_passages(
        None, options.editors, num_lines=4, characters_above=CHARACTERS_ABOVE, seed=0
    )
    sides = {"one": (1, True), "three": (3, True), "three, no affinity": (3, False)}
    results: dict[str, Result] = {}
    for name, (size, names_editors) in sides.items():
        found = run(model, passages, options.keys, size=size, names_editors=names_editors)
        results[name] = found
        print(
            f"{name}: {dict(Counter(found.outcomes))}; read {found.num_read:,} of "
            f"{sum(found.prompt_sizes):,} prompt tokens; reuse {found.reuse:.1%}, "
            f"{found.reuse / results['one'].reuse:.3f} of one's; taken back: {found.is_taken_back}",
            flush=True,
        )
    one, three = results["one"], results["three"]
    if "failed" in three.outcomes or three.reuse < (1 - MAX_LOSS) * one.reuse:
        sys.exit("The target was missed.")
    if not three.is_taken_back:
        sys.exit("The restarted replica got no work.")


if __name__ == "__main__":
    main()

"""Replicas that are really killed: llama-server and Triton."""

import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from tests.engines.triton.fixtures import start_triton
from tests.engines.triton.repositories import StandIn, stock_config
from tests.engines.triton.test_end_to_end import wait_for
from tests.engines.upstream.process import LlamaServer
from tests.servers import running_server

NUM_EDITORS = 6


def proxy(engine, addresses, *flags):
    upstreams = [word for address in addresses for word in ("--upstream", address)]
    return running_server("--engine", engine, *upstreams, *flags)


def type_key(server, editor, number):
    """The editor's file grows by one token. Returns how much of it was cached."""
    prompt = [70 + editor] * 100 + [65] * (number % 100)
    # A longer answer may be dropped at an end token, and then hold its slot past the next key.
    body = {"prompt": prompt, "max_tokens": 1, "temperature": 0}
    reply = server.http.post("/v1/completions", json=body, headers={"X-Editor-Id": str(editor)})
    assert reply.status_code == 200, reply.text
    return reply.json()["usage"]["prompt_tokens_details"]["cached_tokens"]


def test_typing_goes_on_while_one_of_three_is_killed_and_restarted(tiny_gguf):
    with ExitStack() as stack:
        replicas = [stack.enter_context(LlamaServer(tiny_gguf, slots=8)) for _ in range(3)]
        server = stack.enter_context(proxy("openai", [replica.url for replica in replicas]))
        cached, is_over = [[] for _ in range(NUM_EDITORS)], threading.Event()

        def typist(editor):
            for number in itertools.takewhile(lambda _: not is_over.is_set(), itertools.count()):
                cached[editor].append(type_key(server, editor, number))

        def type_on():
            goals = [len(counts) + 5 for counts in cached]
            wait_for(
                lambda: (
                    any(each.done() for each in typists)
                    or all(len(counts) >= goal for counts, goal in zip(cached, goals, strict=True))
                )
            )

        def num_used(replica):
            return sum("id_task" in slot for slot in replica.slots())

        pool = stack.enter_context(ThreadPoolExecutor(NUM_EDITORS))
        stack.callback(is_over.set)
        typists = [pool.submit(typist, editor) for editor in range(NUM_EDITORS)]
        type_on()
        victim = max(replicas, key=num_used)
        num_moved = num_used(victim) - 1  # one slot was used as it joined
        victim.kill()
        type_on()
        victim.start()
        wait_for(lambda: f"The replica at {victim.url} is back" in server.log)
        type_on()
        is_over.set()
        for each in typists:
            each.result()

        # Each editor's file is read once, and once more if its replica died.
        num_cold = sum(count < 99 for counts in cached for count in counts)
        assert NUM_EDITORS <= num_cold <= NUM_EDITORS + num_moved
        for newcomer in range(NUM_EDITORS, 40):
            type_key(server, newcomer, 0)
        assert num_used(victim)


def test_a_stream_goes_on_from_another_triton(tmp_path):
    config = stock_config("new", decoupled=True)
    models = [StandIn(tmp_path / name / "fastertransformer", config) for name in "ab"]
    with (
        start_triton(tmp_path / "a") as first,
        start_triton(tmp_path / "b") as second,
        proxy("triton", [first.address, second.address], "--tokenizer", "codegen") as server,
    ):
        body = {"prompt": [10], "temperature": 0, "max_tokens": 3, "stream": True}
        with ExitStack() as stack:
            holds = [stack.enter_context(ExitStack()) for _ in models]
            for hold, model in zip(holds, models, strict=True):
                hold.enter_context(model.held())
            stream = stack.enter_context(server.http.stream("POST", "/v1/completions", json=body))
            lines = (line.removeprefix("data: ") for line in stream.iter_lines() if "{" in line)
            texts = (json.loads(line)["choices"][0]["text"] for line in lines)
            assert next(texts) == ","
            busy = 0 if models[0].calls() else 1
            holds[1 - busy].close()
            (first, second)[busy].kill()
            assert "".join(texts) == "-."
        assert [call["input_ids"] for call in models[1 - busy].calls()] == [[[10, 11]]]

        (first, second)[busy].start()
        wait_for(lambda: "is back." in server.log)
        (first, second)[1 - busy].kill()
        assert server.text(prompt=[10], max_tokens=3) == ",-."

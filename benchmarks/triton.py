"""What the proxy costs, and what it saves, in front of a real Triton: python -m benchmarks.triton

The model is the tests' stand-in for FasterTransformer, so the times are the proxy's and Triton's.
"""

import argparse
import json
import statistics
import sysconfig
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from itertools import islice
from pathlib import Path

import numpy as np
from tritonclient.grpc import InferenceServerClient, InferInput
from tritonclient.utils import np_to_triton_dtype

from benchmarks.servers import our_server
from copilot_proxy.engines.tokenizers.base import Tokenizer
from copilot_proxy.engines.tokenizers.checkpoint import CODEGEN, load_tokenizer
from tests.engines.triton.process import Triton
from tests.engines.triton.repositories import StandIn, stock_config

MODEL = "fastertransformer"
LONG_PROMPT, NEW_TOKENS, NUM_CLIENTS, CALL_SECONDS = 1500, 16, 32, 0.2


def call_triton(client: InferenceServerClient, token_ids: Sequence[int]) -> None:
    """The least that a client can do: no tokenizing, no decoding, and only the needed tensors."""
    arrays = {
        "input_ids": np.array([token_ids], np.uint32),
        "input_lengths": np.array([[len(token_ids)]], np.uint32),
        "request_output_len": np.array([[NEW_TOKENS]], np.uint32),
        "runtime_top_k": np.ones((1, 1), np.uint32),
        "runtime_top_p": np.ones((1, 1), np.float32),
        "temperature": np.ones((1, 1), np.float32),
    }
    inputs = [
        InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)
        for name, array in arrays.items()
    ]
    total = client.infer(MODEL, inputs).as_numpy("sequence_length").item()
    assert total == len(token_ids) + NEW_TOKENS


def call_proxy(connection: HTTPConnection, prompt: str | Sequence[int]) -> None:
    body = {"prompt": prompt, "max_tokens": NEW_TOKENS, "temperature": 0}
    connection.request("POST", "/v1/completions", json.dumps(body).encode())
    reply = json.load(connection.getresponse())
    assert reply["usage"]["completion_tokens"] == NEW_TOKENS, reply


def milliseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - start)


def prompts(tokenizer: Tokenizer, lengths: Sequence[int]) -> list[tuple[str, list[int]]]:
    """Separate pieces of the standard library, as text and as ids.

    Each ends as it begins. The stand-in copies what it has seen, so it then agrees with the last
    word, and token healing needs no second call.
    """
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    source = (id_ for file in files for id_ in tokenizer.encode_plain(file.read_text("utf-8")))
    bodies = (tokenizer.decode(list(islice(source, length - 6))) for length in lengths)
    texts = (f"zero width\n{body.decode(errors='ignore')}\nzero width" for body in bodies)
    return [(text, tokenizer.encode(text)) for text in texts]


def overhead(client: InferenceServerClient, address: str, tokenizer: Tokenizer) -> None:
    connection = HTTPConnection(address)

    def tokenize_and_call(text: str) -> None:
        call_triton(client, tokenizer.encode_plain(text))

    rounds = [
        (
            milliseconds(partial(call_triton, client, token_ids)),
            milliseconds(partial(tokenize_and_call, text)),
            milliseconds(partial(call_proxy, connection, text[:-1])),
            milliseconds(partial(call_proxy, connection, text)),
            milliseconds(partial(call_proxy, connection, token_ids)),
        )
        for text, token_ids in prompts(tokenizer, [LONG_PROMPT] * 300)
    ]
    direct, *others = map(statistics.median, zip(*rounds, strict=True))
    print(f"A {LONG_PROMPT:,}-token prompt and {NEW_TOKENS} new tokens, median of {len(rounds)}")
    print(f"  {'direct gRPC call':37} {direct:6.2f} ms")
    labels = [
        "direct, tokenizing the text first",
        "proxy, text never seen before",
        "proxy, that text one key later",
        "proxy, token ids",
    ]
    for label, total in zip(labels, others, strict=True):
        print(f"  {label:37} {total:6.2f} ms  (+{total - direct:.2f} ms)")


def concurrency(client: InferenceServerClient, address: str, tokenizer: Tokenizer) -> None:
    texts, token_ids = zip(*prompts(tokenizer, range(10, 10 + NUM_CLIENTS)), strict=True)
    connections = [HTTPConnection(address) for _ in texts]
    with ThreadPoolExecutor(NUM_CLIENTS) as pool:
        rounds = [
            (
                milliseconds(lambda: call_proxy(connections[0], texts[0])),
                milliseconds(lambda: list(pool.map(call_proxy, connections, texts))),
            )
            for _ in range(5)
        ]
    one, together = map(statistics.median, zip(*rounds, strict=True))
    in_turn = milliseconds(lambda: list(map(partial(call_triton, client), token_ids)))
    print(f"Short requests, one {CALL_SECONDS * 1000:.0f} ms call at a time")
    for label, total in (
        ("one, through the proxy", one),
        (f"{NUM_CLIENTS} at once, through the proxy", together),
        (f"{NUM_CLIENTS} in turn, as FauxPilot sends them", in_turn),
    ):
        print(f"  {label:37} {total:6.0f} ms  ({total / one:.1f} times one)")


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    tokenizer = load_tokenizer(CODEGEN)
    with tempfile.TemporaryDirectory() as scratch:
        repository = Path(scratch, "models")
        stand_in = StandIn(repository / MODEL, stock_config("old"))
        with (
            Triton(repository) as triton,
            our_server(MODEL, "--engine", "triton", "--upstream", triton.address) as proxy,
            InferenceServerClient(
                triton.address, channel_args=[("grpc.enable_http_proxy", 0)]
            ) as client,
        ):
            address = proxy.url.removeprefix("http://")
            overhead(client, address, tokenizer)
            (stand_in.files / "delay").write_text(str(CALL_SECONDS))
            concurrency(client, address, tokenizer)


if __name__ == "__main__":
    main()

"""Times streamed completions from the client's side, the same way for every server."""

import json
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import psutil

from benchmarks.servers import Server


@dataclass(frozen=True)
class Timing:
    num_prompt: int
    num_new: int
    sent_at: float
    first_token_at: float
    last_token_at: float

    @property
    def reading_speed(self) -> float:
        return self.num_prompt / (self.first_token_at - self.sent_at)

    @property
    def generation_speed(self) -> float:
        return (self.num_new - 1) / (self.last_token_at - self.first_token_at)


def time_stream(
    server: Server, prompt_ids: Sequence[int], num_new: int, end_id: int, **options: object
) -> Timing:
    body = {
        "prompt": list(prompt_ids),
        "max_tokens": num_new,
        "temperature": 0,
        "logit_bias": {str(end_id): -100},
        "stream": True,
        **options,
    }
    sent_at = time.perf_counter()
    with server.http.stream("POST", "/v1/completions", json=body) as response:
        response.raise_for_status()
        lines = [(time.perf_counter(), line) for line in response.iter_lines() if "{" in line]
    choices = [json.loads(line.removeprefix("data: "))["choices"][0] for _, line in lines]
    if choices[-1]["finish_reason"] != "length":
        raise RuntimeError(f"{server.url} stopped before {num_new} tokens")
    return Timing(len(prompt_ids), num_new, sent_at, lines[0][0], lines[-1][0])


def throughput(
    server: Server, prompts: Sequence[Sequence[int]], num_new: int, end_id: int
) -> float:
    """New tokens a second over concurrent streams, from the first request to the last token."""
    with ThreadPoolExecutor(len(prompts)) as pool:
        timings = list(pool.map(lambda ids: time_stream(server, ids, num_new, end_id), prompts))
    seconds = max(t.last_token_at for t in timings) - min(t.sent_at for t in timings)
    return num_new * len(prompts) / seconds


def resident_megabytes(pid: int) -> float:
    return psutil.Process(pid).memory_info().rss / 1e6

"""How fast this machine reads a prompt."""

import time

from copilot_proxy.engines.embedded.llama import LlamaContext, Span

ROUNDS = 3  # the first also maps the weights in
ENOUGH_SECONDS = 1.0


def measure_prefill_speed(context: LlamaContext, num_tokens: int) -> float:
    """In tokens a second. It leaves the cache empty."""
    times: list[float] = []
    while len(times) < ROUNDS and sum(times[1:]) < ENOUGH_SECONDS:
        started_at = time.perf_counter()
        context.decode([Span(0, 0, [0] * num_tokens, num_logits=1)])
        times.append(time.perf_counter() - started_at)
        context.truncate(0, 0)
    return num_tokens / min(times)

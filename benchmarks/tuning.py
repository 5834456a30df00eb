"""The embedded engine's speeds for each choice of chunk size and threads."""

import argparse
import time

from copilot_proxy.deploy.bandwidth import measure_bandwidth
from copilot_proxy.engines.embedded.kernels.library import attach
from copilot_proxy.engines.embedded.llama import LlamaContext, LlamaModel, Span
from copilot_proxy.model_store import ModelStore
from copilot_proxy.settings import load_settings

PROMPT_TOKENS, STEPS = 1024, 6


def milliseconds(context: LlamaContext, position: int, num_tokens: int, num_logits: int) -> float:
    context.truncate(0, position)
    started_at = time.perf_counter()
    context.decode([Span(0, position, range(100, 100 + num_tokens), num_logits)])
    return 1000 * (time.perf_counter() - started_at)


def prefill_speed(context: LlamaContext, chunk: int) -> float:
    """Returns tokens a second, and leaves the prompt in the cache."""
    total = sum(milliseconds(context, start, chunk, 0) for start in range(0, PROMPT_TOKENS, chunk))
    return 1000 * PROMPT_TOKENS / total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="smollm2-135m")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--chunks", type=int, nargs="+", default=[16, 32, 64, 128])
    options = parser.parse_args()

    path = ModelStore(load_settings({}).cache_dir).get(options.model).path
    model = LlamaModel(path, use_gpu=False)
    print(attach())
    for threads in options.threads:
        context = LlamaContext(
            model,
            context_length=2 * PROMPT_TOKENS,
            num_slots=1,
            batch_size=max(options.chunks),
            num_threads=threads,
        )
        print(f"{threads} threads")
        for chunk in options.chunks:
            print(f"  prefill in chunks of {chunk}: {prefill_speed(context, chunk):.0f} tokens/s")
        steps = {}
        for count in 1, 2, 4, 8, 16:
            steps[count] = min(
                milliseconds(context, PROMPT_TOKENS, count, count) for _ in range(STEPS)
            )
            print(f"  a step of {count} after that: {steps[count]:.1f} ms")
        # The most that scoring fewer rows of the vocabulary could save.
        bare = min(milliseconds(context, PROMPT_TOKENS, 1, 0) for _ in range(STEPS))
        print(f"  a step of 1 that scores no row: {bare:.1f} ms")
        context.close()
        print(f"  the weights, read at a step's speed: {model.num_bytes / steps[1] / 1e6:.1f} GB/s")
        print(f"  memory alone: {measure_bandwidth(threads):.1f} GB/s")


if __name__ == "__main__":
    main()

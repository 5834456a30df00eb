"""Prometheus metrics. None names a key, since any key may read them."""

import asyncio
from collections.abc import Callable
from functools import partial

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from copilot_proxy.engines.queue.fair_queue import FairQueue
from copilot_proxy.monitoring.record import RequestRecord
from copilot_proxy.usage.store import MEASURES

# From an answer that needs no model to a long prompt on a CPU.
_SECONDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1, 2, 5, 10, 30, 60, 120)


class Metrics:
    def __init__(
        self, queue: FairQueue | None = None, *, dropped_log_lines: Callable[[], int] | None = None
    ) -> None:
        self._registry = registry = CollectorRegistry()
        counter = partial(Counter, namespace="copilot_proxy", registry=registry)
        gauge = partial(Gauge, namespace="copilot_proxy", registry=registry)
        timer = partial(Histogram, namespace="copilot_proxy", registry=registry, buckets=_SECONDS)

        self._requests = counter("requests", "Requests that have ended.", ["route", "status"])
        self._errors = counter("errors", "Refusals and failures, in mid-stream too.", ["kind"])
        self._cancelled = counter("cancellations", "Requests whose client left before the end.")
        self._first_token = timer("time_to_first_token_seconds", "From a request's arrival.")
        self._latency = timer("request_duration_seconds", "Of completions that ran to their end.")
        self._queue_wait = timer("queue_wait_seconds", "Spent waiting for other jobs.")
        self._prompt_tokens = counter("prompt_tokens", "Tokens in prompts.")
        self._cached_tokens = counter("cached_tokens", "Prompt tokens that were already cached.")
        self._completion_tokens = counter("completion_tokens", "Tokens in finished choices.")
        self._typed_through = counter("typed_through", "Answers that came from an earlier run.")

        # No counter, since a count falls when a suggestion is undone.
        self._usage = gauge("usage", "Everyone's statistics since the start.", ["measure"])
        gauge("tasks", "Tasks on the event loop.").set_function(lambda: len(asyncio.all_tasks()))
        if queue is not None:
            gauge("jobs_running", "Jobs in the engine.").set_function(lambda: queue.num_running)
            gauge("jobs_waiting", "Jobs in the queue.").set_function(lambda: queue.num_waiting)
        if dropped_log_lines is not None:
            gauge("log_lines_dropped", "Lines that nobody read.").set_function(dropped_log_lines)
        ProcessCollector(registry=registry)

    def follow_usage(self, total_of: Callable[[str], int]) -> None:
        for measure in MEASURES:
            self._usage.labels(measure).set_function(partial(total_of, measure))

    def observe(self, record: RequestRecord) -> None:
        self._requests.labels(record.route or "none", record.status).inc()
        if record.outcome == "cancelled":
            self._cancelled.inc()
        elif record.fault:
            self._errors.labels(record.fault.kind).inc()
        if record.first_token_seconds is None or record.timings is None or record.usage is None:
            return
        self._first_token.observe(record.first_token_seconds)
        self._queue_wait.observe(record.timings.queue)
        if record.outcome == "ok":
            self._latency.observe(record.seconds)
        self._prompt_tokens.inc(record.usage.prompt_tokens)
        self._cached_tokens.inc(record.usage.cached_tokens)
        self._completion_tokens.inc(record.usage.completion_tokens)
        self._typed_through.inc(record.is_typed_through)

    def render(self) -> bytes:
        return generate_latest(self._registry)

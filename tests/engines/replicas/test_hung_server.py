"""Over HTTP: an editor that hangs up at each key, and a replica that only passes its checks."""

import time
from contextlib import suppress

import httpx

from copilot_proxy.engines.replicas.engine import Replicas
from copilot_proxy.engines.upstream.connection import UpstreamConnection
from copilot_proxy.engines.upstream.engine import UpstreamEngine
from tests.engines.upstream.stand_in import StandIn
from tests.quick import too_slow_for_quick
from tests.scripted import byte_tokenizer, serving

KEY_SECONDS = 0.17


def test_the_editor_is_served_again_by_the_other():
    too_slow_for_quick("waits")
    with StandIn("vllm").serving() as first, StandIn("vllm").serving() as second:
        engines = {
            s.url: UpstreamEngine(UpstreamConnection(s.url), tokenizer=byte_tokenizer())
            for s in (first, second)
        }
        with serving(Replicas(engines)) as server:
            assert server.text(prompt=[97], max_tokens=2) == "bc"
            [home] = [s for s in (first, second) if [97] in [b["prompt"] for _, b in s.requests]]
            home.script, give_up_at = [None], time.monotonic() + 30
            while time.monotonic() < give_up_at:
                with suppress(httpx.TimeoutException):
                    body = {"prompt": [98], "max_tokens": 2, "temperature": 0}
                    reply = server.http.post("/v1/completions", json=body, timeout=KEY_SECONDS)
                    break
            assert reply.json()["choices"][0]["text"] == "cd"
            assert server.http.get("/health").is_success

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import pytest

from copilot_proxy.access.keys import add_key
from copilot_proxy.api.middleware import limits
from copilot_proxy.api.middleware.limits import RateLimiter
from copilot_proxy.errors import RateLimited
from tests.scripted import HANG, ScriptedEngine, serving
from tests.servers import bearer, eventually, parse_events

BODY = {"prompt": "x"}
HEAD = b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\n"


def one_slot(*script, **options):
    engine = ScriptedEngine(*script, **options)
    engine.model = replace(engine.model, max_parallel_jobs=1)
    return engine


def test_a_bucket_holds_a_minutes_requests_and_refills_evenly():
    now = 1000.0
    rates = RateLimiter(lambda: now)
    for _ in range(7):
        rates.spend("a", 7)
    with pytest.raises(RateLimited) as refusal:
        rates.spend("a", 7)
    assert refusal.value.retry_after == 9
    rates.spend("b", 7)
    now += 9
    rates.spend("a", 7)
    now += 59  # past a sweep, which must forget nobody who still owes
    for _ in range(6):
        rates.spend("a", 7)
    with pytest.raises(RateLimited):
        rates.spend("a", 7)


def test_each_key_has_its_own_rate_limit(keys_file):
    alice, bob = add_key(keys_file, "alice"), add_key(keys_file, "bob")
    unlimited = add_key(keys_file, "ci", rate_limit=0)
    with serving(ScriptedEngine("ok"), keys_file=keys_file, rate_limit=2) as server:

        def three(key, **headers):
            post = server.http.post
            return [
                post("/v1/completions", json=BODY, headers=bearer(key) | headers) for _ in "123"
            ]

        guesses = three(alice, **{"X-Copilot-Speculative": "true"})
        assert [reply.status_code for reply in guesses] == [200, 200, 503]
        for key in alice, bob:
            replies = three(key)
            assert [reply.status_code for reply in replies] == [200, 200, 429]
            assert 1 <= int(replies[-1].headers["Retry-After"]) <= 30
        assert all(reply.is_success for reply in three(unlimited))
        assert server.http.get("/v1/models", headers=bearer(alice)).is_success


@pytest.mark.parametrize("limit", [{"max_queue": 1}, {"max_requests": 2}], ids=str)
def test_overload_is_a_503_that_says_when_to_return(limit):
    with serving(one_slot("a", HANG), **limit) as server, ExitStack() as clients:
        for _ in range(2):
            clients.enter_context(server.send_raw(**BODY))
        eventually(lambda: server.metric("jobs_waiting") == 1)
        refusal = server.post(**BODY, stream=True)
        assert (refusal.status_code, refusal.headers["Retry-After"]) == (503, "1")
        message = refusal.json()["error"]["message"]
        assert "overloaded" not in message
        assert not any(map(str.isdigit, message))

        clients.close()
        eventually(lambda: server.metric("cancellations_total") == 2)
        assert server.text(**BODY, max_tokens=1) == "a"


def test_the_deadline_ends_a_request_wherever_it_is():
    with serving(one_slot("a", HANG), deadline=0.5) as server, ThreadPoolExecutor() as pool:
        streaming = pool.submit(server.post, **BODY, stream=True)
        eventually(lambda: server.metric("jobs_running"))
        queued = pool.submit(server.post, **BODY)
        with server.connect() as uploading:
            uploading.sendall(HEAD + b"Content-Length: 9\r\n\r\n{")
            assert uploading.recv(12) == b"HTTP/1.1 504"
        first, last = parse_events(streaming.result())
        assert first["choices"][0]["text"] == "a"
        assert "--deadline" in last["error"]["message"]
        assert queued.result().status_code == 504
        assert server.metric("jobs_running") == server.metric("jobs_waiting") == 0


def test_a_client_that_stops_reading_holds_no_slot_and_is_dropped(monkeypatch):
    monkeypatch.setattr(limits, "STALLED_SECONDS", 1)
    engine = one_slot(*["\x01" * 100_000] * 20)  # as JSON, more than a socket's buffers hold
    with serving(engine) as server, server.send_raw(**BODY, stream=True, raw=True) as stalled:
        assert stalled.recv(12) == b"HTTP/1.1 200"
        assert server.text(**BODY, max_tokens=1, raw=True)
        if hasattr(socket, "TCP_USER_TIMEOUT"):
            eventually(lambda: server.metric("cancellations_total") == 1)


def test_headers_are_limited_in_size_and_in_time(monkeypatch):
    monkeypatch.setattr(limits, "HEAD_SECONDS", 0.5)
    with serving(ScriptedEngine("ok")) as server:
        with server.connect() as endless, server.connect() as slow, server.connect() as silent:
            endless.sendall(HEAD + b"X-Long: " + b"x" * limits.MAX_HEAD_BYTES)
            slow.sendall(HEAD)
            assert b"headers are over the limit" in endless.recv(1000)
            assert slow.recv(1) == silent.recv(1) == b""
        long_body = json.dumps({"prompt": "x" * 4 * limits.MAX_HEAD_BYTES})
        for _ in range(2):
            assert server.http.post("/v1/completions", content=long_body).is_success

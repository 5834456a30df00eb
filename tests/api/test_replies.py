import json
import socket

import pytest

from copilot_proxy.errors import EngineFailure, EngineTimeout, EngineUnavailable
from tests.scripted import HANG, ScriptedEngine, serving

WAIT_SECONDS = 30


def test_a_token_leaves_before_the_next_is_made():
    body = {"prompt": "x", "stream": True}
    with (
        serving(ScriptedEngine("first", HANG)) as server,
        server.http.stream("POST", "/v1/completions", json=body) as response,
    ):
        assert '"text":"first"' in next(response.iter_lines())


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("script", [[HANG], ["first", HANG]])
def test_a_disconnect_cancels_the_job(stream, script):
    engine = ScriptedEngine(*script)
    body = json.dumps({"prompt": "x", "stream": stream})
    head = (
        f"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    with serving(engine) as server:
        with socket.create_connection(("127.0.0.1", server.http.base_url.port)) as connection:
            connection.sendall((head + body).encode())
            assert engine.started.wait(WAIT_SECONDS)
            assert not engine.closed.is_set()
        assert engine.closed.wait(WAIT_SECONDS)


def test_a_stop_string_ends_the_job():
    engine = ScriptedEngine("a", "\n", "b", "c")
    with serving(engine) as server:
        assert server.text(prompt="x", stop="\n") == "a"
    assert engine.num_steps == 2


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("error", "status"),
    [(EngineFailure("x"), 500), (EngineUnavailable("x"), 503), (EngineTimeout("x"), 504)],
)
def test_a_failure_before_any_text_is_a_status(stream, error, status):
    with serving(ScriptedEngine(error)) as server:
        response = server.post(prompt="x", stream=stream, n=2)
    assert (response.status_code, response.json()["error"]["type"]) == (status, "server_error")


def test_a_later_failure_is_an_event_or_a_status():
    with serving(ScriptedEngine("a", EngineFailure("It broke."))) as server:
        text, error = server.events(prompt="x")
        assert server.post(prompt="x").status_code == 500
    assert (text["choices"][0]["text"], error["error"]["message"]) == ("a", "It broke.")


def test_an_unforeseen_error_quotes_no_code(caplog):
    with serving(ScriptedEngine(KeyError("secret_code"))) as server:
        response = server.post(prompt="x")
    assert (response.status_code, "X-Request-Id" in response.headers) == (500, True)
    assert "KeyError" in caplog.text
    assert "secret_code" not in response.text + caplog.text


def test_health_follows_the_engine():
    engine = ScriptedEngine()
    with serving(engine) as server:
        assert server.http.get("/health").status_code == 200
        engine.failure = EngineUnavailable("Loading.")
        assert server.http.get("/health").status_code == 503


def test_text_that_looks_like_framing_survives():
    pieces = ["data: [DONE]", "\r\n\n", "\u2028é"]
    with serving(ScriptedEngine(*pieces)) as server:
        events = server.events(prompt="x")
    assert [event["choices"][0]["text"] for event in events] == [*pieces, ""]
    assert not any("usage" in event for event in events)


@pytest.mark.parametrize(
    ("given", "is_echoed"), [("id-1", True), ("a b", False), ("a" * 200, False)]
)
def test_a_harmless_request_id_is_echoed(given, is_echoed):
    with serving(ScriptedEngine()) as server:
        response = server.http.get("/health", headers={"X-Request-Id": given})
    assert (response.headers["X-Request-Id"] == given) == is_echoed


def test_copilots_start_up_calls():
    with serving(ScriptedEngine()) as server:
        response = server.http.get("/copilot_internal/v2/token", headers={"Authorization": "gho_x"})
        assert server.http.get("/models").json() == {"models": []}
        assert server.http.post("/telemetry", content=b"anything").status_code == 204
    token = response.json()
    assert (token["token"], token["expires_at"], token["refresh_in"]) == ("1", 2600000000, 900)
    assert set(token["endpoints"].values()) == {server.url}
    assert "gho_x" not in response.text


def test_best_of_is_refused_where_nothing_can_rank():
    with serving(ScriptedEngine(logprobs=False)) as server:
        assert server.post(prompt="x", best_of=2).json()["error"]["param"] == "best_of"


def test_a_replace_length_ends_each_choice_of_a_client_that_asks():
    body = {"prompt": "x = ", "suffix": "\n", "n": 2}
    with serving(ScriptedEngine("1", "2")) as server:
        unasked = server.complete(**body)["choices"]
        whole = server.complete(**body, replace=True)["choices"]
        parts = [event["choices"][0] for event in server.events(**body, replace=True)]
    assert not any("replace_length" in choice for choice in unasked)
    assert [choice["replace_length"] for choice in whole] == [0, 0]
    assert all(("replace_length" in part) == bool(part["finish_reason"]) for part in parts)


def test_only_a_client_that_can_replace_is_sent_text_past_its_bracket():
    body = {"prompt": "f(", "suffix": ")\n", "extra": {"language": "javascript"}}
    with serving(ScriptedEngine("a, b", ");", "\n")) as server:
        [choice] = server.complete(**body, replace=True)["choices"]
        assert (choice["text"], choice["replace_length"]) == ("a, b);", 1)
        assert server.text(**body) == "a, b"

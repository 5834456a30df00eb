"""Tabby's and Ollama's bodies on OpenAI's path, and the calls that clients make at start-up."""

import pytest

from copilot_proxy.errors import EngineUnavailable
from tests.scripted import ScriptedEngine, serving
from tests.servers import parse_events

QWEN = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|repo_name|>", "<|file_sep|>"]


def post(engine, **body):
    with serving(engine) as server:
        return server.http.post("/v1/completions", json=body)


def test_tabbys_segments_reach_the_model_without_the_remotes_password():
    engine = ScriptedEngine("1", ")", markers=QWEN)
    segments = {
        "prefix": "f(",
        "suffix": ")\n",
        "filepath": "a.py",
        "git_url": "https://me:secret@git.example.com/org/shop.git",
        "declarations": [{"filepath": "b.py", "body": "B"}],
        "relevant_snippets_from_changed_files": [{"filepath": "c.py", "body": "C", "score": 1}],
        "relevant_snippets_from_recently_opened_files": [{"filepath": "d.py", "body": "D"}],
    }
    reply = post(engine, language="python", segments=segments).json()
    assert reply["id"]
    assert (reply["choices"][0]["index"], reply["choices"][0]["text"]) == (0, "1")
    assert engine.prompt_seen().startswith(
        "«<|repo_name|>»shop\n«<|file_sep|>»b.py\nB\n«<|file_sep|>»c.py\nC\n«<|file_sep|>»d.py\nD\n"
        "«<|file_sep|>»a.py\n«<|fim_prefix|>»«<|fim_suffix|>»"
    )


@pytest.mark.parametrize(
    ("fields", "expected"), [({}, (0, None)), ({"temperature": 0.8, "seed": 7}, (0.8, 7))]
)
def test_tabbys_temperature_and_seed_are_honoured(fields, expected):
    engine = ScriptedEngine()
    post(engine, segments={"prefix": "x", "suffix": None}, **fields)
    assert (engine.jobs[0].sampling.temperature, engine.jobs[0].sampling.seed) == expected


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"segments": {"suffix": ""}}, "segments"),
        ({"segments": "x"}, "segments"),
        ({"segments": {"prefix": ""}, "mode": "next_edit_suggestion"}, "mode"),
        ({"segments": {"prefix": ""}, "debug_options": {"raw_prompt": "x"}}, "debug_options"),
        ({"prompt": "x", "options": {"temperature": "hot"}}, "options"),
        ({"prompt": "x", "options": {"repeat_penalty": 1.1}}, "repeat_penalty"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(fields, param):
    reply = post(ScriptedEngine(), **fields)
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, param)


def test_ollamas_options_are_honoured_and_each_event_has_a_response():
    engine = ScriptedEngine("a", "b", "c")
    options = {"temperature": 0.2, "num_predict": 2, "top_k": 5, "stop": ["!"]}
    events = parse_events(post(engine, prompt="x", options=options, stream=True))
    assert [event["response"] for event in events] == [e["choices"][0]["text"] for e in events]
    assert "".join(event["response"] for event in events) == "ab"
    job = engine.jobs[0]
    assert (job.sampling.temperature, job.sampling.top_k, job.stops) == (0.2, 5, ("!",))


def test_only_a_body_with_options_gets_a_response_field():
    assert post(ScriptedEngine("a"), prompt="x", options={}).json()["response"] == "a"
    assert "response" not in post(ScriptedEngine("a"), prompt="x").json()


def test_tabbys_start_up_calls_turn_its_usage_reports_off():
    engine = ScriptedEngine()
    with serving(engine) as server:
        health = server.http.get("/v1/health").json()
        assert health["model"] == "scripted"
        assert health["version"]["git_describe"].startswith("0.9.0 ")
        assert server.http.get("/v1beta/server_setting").json()["disable_client_side_telemetry"]
        event = server.http.post("/v1/events", json={"type": "view"})
        assert (event.status_code, event.content) == (200, b"")
        engine.failure = EngineUnavailable("The engine is down.")
        assert server.http.get("/v1/health").status_code == 503


def test_copilots_account_and_connection_checks_pass():
    with serving(ScriptedEngine()) as server:
        assert server.http.get("/_ping").status_code == 200
        assert server.http.get("/copilot_internal/user").json()["chat_enabled"] is False

import json

import pytest

from copilot_proxy.api.dialects.body import MAX_BODY_BYTES, MAX_NESTING, MAX_VALUES
from copilot_proxy.api.dialects.openai import MAX_PROMPTS, MAX_SIZE
from tests.scripted import ScriptedEngine, serving


@pytest.fixture(scope="module")
def server():
    with serving(ScriptedEngine("ok")) as server:
        yield server


def refusal(response, status=400):
    assert response.status_code == status
    assert response.headers["X-Request-Id"] == response.headers["X-GitHub-Request-Id"]
    error = response.json()["error"]
    assert error.keys() == {"message", "type", "param", "code"}
    assert error["type"] == "invalid_request_error"
    return error


BAD_VALUES = {
    "prompt": [None, 5, [], [[]], ["a", 1], [True], [1.5], {}, [["a"]], ["a"] * 65],
    "suffix": [5, ["a"]],
    "max_tokens": [-1, 1.5, "16", True],
    "temperature": [-0.1, 2.1, "hot", float("nan"), float("inf"), 10**400],
    "top_p": [-1, 1.1],
    "top_k": [-2, 2**40],
    "n": [0, 129],
    "best_of": [0, 129],
    "stop": [5, [5], [None], ["a"] * 65, "a" * 257],
    "seed": [2**64, 0.5, "1"],
    "presence_penalty": [2.5],
    "frequency_penalty": [-2.5],
    "logit_bias": [[1], {"a": 1}, {"-1": 1}, {"1": 101}, {"1": "1"}, {"1": float("nan")}, {"²": 1}],
    "extra": [5, {"next_indent": -1}, {"context": "a"}, {"context": ["a"] * 65}],
    "raw": ["yes"],
    "replace": ["yes"],
    "echo": ["yes"],
    "logprobs": [-1, 21, True],
    "stream": ["true", 1],
    "stream_options": [5, {"include_usage": "yes"}],
}


@pytest.mark.parametrize(
    ("field", "value"), [(field, value) for field in BAD_VALUES for value in BAD_VALUES[field]]
)
def test_a_bad_value_is_named(server, field, value):
    error = refusal(server.post(**{"prompt": "x", field: value}))
    assert error["param"] == field
    assert error["message"].startswith((f"{field}: ", f"{field}."))


@pytest.mark.parametrize(
    ("field", "body"),
    [
        ("best_of", {"n": 3, "best_of": 2}),
        ("best_of", {"best_of": 2, "stream": True}),
        ("n", {"prompt": ["a"] * 10, "n": 13}),
        ("suffix", {"prompt": [1], "suffix": "x"}),
    ],
)
def test_options_that_contradict_each_other(server, field, body):
    assert refusal(server.post(**{"prompt": "x"} | body))["param"] == field


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not valid JSON"),
        (b'{"prompt": "x"', "not valid JSON"),
        (b'{"prompt": "\xff"}', "not UTF-8"),
        (b"[]", "JSON object"),
        (b'{"n": ' + b"9" * 5000 + b"}", "too many digits"),
        (b"[" * 100_000, "nested"),
        (b'{"prompt": "x", "a": ' + b"[" * MAX_NESTING + b"]" * MAX_NESTING + b"}", "nested"),
    ],
    ids=lambda value: value[:20],
)
def test_a_body_that_cannot_be_read(server, content, cause):
    assert cause in refusal(server.http.post("/v1/completions", content=content))["message"]


@pytest.mark.parametrize("chunked", [False, True])
def test_an_oversized_body(server, chunked):
    body = json.dumps({"prompt": "x" * MAX_BODY_BYTES}).encode()
    response = server.http.post("/v1/completions", content=iter([body]) if chunked else body)
    assert str(MAX_BODY_BYTES) in refusal(response, 413)["message"]


@pytest.mark.parametrize("value", [0, [], "", "\\", '"'], ids=repr)
def test_too_many_values(server, value):
    assert server.text(prompt="x", unknown=[value] * (MAX_VALUES // 3)) == "ok"
    response = server.post(prompt="x\\", unknown=[value] * MAX_VALUES)
    assert str(MAX_VALUES) in refusal(response, 413)["message"]


@pytest.mark.parametrize(
    "shared", [lambda text: {"suffix": text}, lambda text: {"extra": {"context": [text]}}]
)
def test_text_that_prompts_share_counts_once_for_each(server, shared):
    text = "y" * (MAX_SIZE // MAX_PROMPTS)
    assert server.post(prompt=["x"] * 2, **shared(text)).is_success
    response = server.post(prompt=["x"] * MAX_PROMPTS, **shared(text))
    assert str(MAX_SIZE) in refusal(response, 413)["message"]


def test_json_inside_a_prompt_is_one_value(server):
    assert server.text(prompt='["\\", {"a": 1}],' * MAX_VALUES) == "ok"


def test_each_half_of_an_emoji_becomes_a_replacement_character():
    engine = ScriptedEngine("ok")
    with serving(engine) as server:
        server.text(prompt="\ufeff\udc00🦊\ud83d\0", raw=True)
    assert engine.prompt_seen() == "\ufeff\ufffd🦊\ufffd\0"


def test_the_openapi_document_states_bounds_as_json_schema_does(server):
    document = server.http.get("/openapi.json")
    body = document.json()["paths"]["/v1/completions"]["post"]["requestBody"]
    logprobs = body["content"]["application/json"]["schema"]["properties"]["logprobs"]
    assert logprobs["anyOf"][0] == {"type": "integer", "minimum": 0, "maximum": 20}
    assert '"ge":' not in document.text


def test_unknown_routes_and_methods_get_the_same_shape(server):
    refusal(server.http.get("/nowhere"), 404)
    refusal(server.http.get("/v1/completions"), 405)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_body_saved_by_windows_is_read(server, encoding):
    response = server.http.post("/v1/completions", content='{"prompt": "é"}'.encode(encoding))
    assert response.json()["choices"][0]["text"] == "ok"


def test_what_other_clients_send_is_accepted(server):
    odd = {"model": "", "max_tokens": 8.0, "top_k": -1, "seed": -1, "stop": [], "unknown": {"a": 1}}
    assert server.text(prompt="x", **odd) == "ok"
    assert server.text(prompt="x", max_tokens=10**30) == "ok"

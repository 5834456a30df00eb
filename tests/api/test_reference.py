"""The OpenAPI document, which /docs shows."""

import json
import shlex

import pytest

from copilot_proxy.api.reference.document import USUAL_ORIGIN
from copilot_proxy.api.reference.fields import MEANINGS
from tests.scripted import ScriptedEngine, serving

JSON = "application/json"
VARYING = {"id", "created", "cached_tokens"}


@pytest.fixture(scope="module")
def document():
    with serving(ScriptedEngine()) as server:
        return server.http.get("/openapi.json").json()


def fields_in(node):
    if isinstance(node, dict):
        yield from node.get("properties", {}).items()
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from fields_in(child)


def steady(reply):
    return json.loads(reply, object_hook=lambda o: {k: k in VARYING or v for k, v in o.items()})


def test_a_body_is_described_in_place(document):
    body = document["paths"]["/v1/completions"]["post"]["requestBody"]
    assert body["content"][JSON]["schema"]["required"] == ["prompt"]
    assert "$ref" not in json.dumps(document)


def test_every_field_has_a_meaning_and_every_meaning_a_field(document):
    fields = list(fields_in(document["paths"]))
    assert all(field["description"] for _, field in fields)
    assert set(MEANINGS) <= {name for name, _ in fields}


def test_it_says_which_routes_need_no_key(document):
    assert document["paths"]["/health"]["get"]["security"] == []
    assert "security" not in document["paths"]["/v1/completions"]["post"]
    assert document["components"]["securitySchemes"].keys() == document["security"][0].keys()


def test_each_sample_reply_is_what_its_curl_command_gets(document, embedded_server):
    checked = []
    for path, operations in document["paths"].items():
        [operation] = operations.values()
        sample = operation["responses"].get("200", {}).get("content", {}).get(JSON, {})
        if "example" not in sample:
            continue
        if "x-codeSamples" in operation:
            _, url, _, body = shlex.split(operation["x-codeSamples"][0]["source"])
            reply = embedded_server.http.post(url.removeprefix(USUAL_ORIGIN), content=body)
        else:
            reply = embedded_server.http.get(path.format(name="smollm2-135m"))
        assert steady(reply.text) == steady(json.dumps(sample["example"])), path
        checked.append(path)
    assert {"/v1/completions", "/infill", "/tokenize", "/v1/models"} <= set(checked)

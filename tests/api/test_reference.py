"""The OpenAPI document, which /docs shows."""

import json
import shlex

import pytest

from copilot_proxy.api.reference.document import USUAL_ORIGIN
from copilot_proxy.api.reference.fields import MEANINGS
from tests.scripted import ScriptedEngine, serving

JSON = "application/json"
VARYING = {"id", "created", "cached_tokens", "confidence"}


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


def test_every_route_has_a_title_of_its_own_and_a_description(document):
    for operations in document["paths"].values():
        for operation in operations.values():
            # FastAPI makes both its id and its default title from the function's name.
            function = operation["summary"].lower().replace(" ", "_")
            is_default = operation["summary"].istitle() and operation["operationId"].startswith(
                function
            )
            assert not is_default, f"Give the route {function} a summary."
            assert operation["description"]


def test_each_routes_curl_command_works_and_gets_its_sample_reply(document, embedded_server):
    checked = []
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            _, url, *flags = shlex.split(operation["x-codeSamples"][0]["source"])
            options = dict(zip(flags[::2], flags[1::2], strict=True))
            assert "security" in operation or options["-H"].startswith("Authorization: Bearer $")
            assert method == ("post" if "-d" in options else "get")
            route = url.removeprefix(USUAL_ORIGIN)
            reply = embedded_server.http.request(method, route, content=options.get("-d"))
            assert reply.is_success, path
            sample = operation["responses"].get("200", {}).get("content", {}).get(JSON, {})
            if "example" in sample:
                assert steady(reply.text) == steady(json.dumps(sample["example"])), path
                checked.append(path)
    assert {"/v1/completions", "/infill", "/tokenize", "/v1/models"} <= set(checked)

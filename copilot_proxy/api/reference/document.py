"""Adds to FastAPI's OpenAPI document what holds for every route: keys, errors and curl."""

import json
import re
import shlex
from typing import Any

from fastapi import FastAPI

from copilot_proxy.api.dialects.openapi import REPLY_AS_TEXT
from copilot_proxy.api.middleware.guard import needs_key
from copilot_proxy.api.reference import samples

DESCRIPTION = """\
Code completion from the model that this server has loaded. A body is JSON, whatever its \
`Content-Type`, and `null` means a field's default. An option of OpenAI, vLLM or llama.cpp that \
the server lacks gets a 400 that names it.

A server without keys accepts any key, or none. Whoever runs a server makes a key with \
`copilot-proxy keys add NAME`. Send it as `Authorization: Bearer KEY`, as `api-key: KEY`, or in a \
base URL that ends in `/key/KEY`. The commands below take it from `$COPILOT_PROXY_API_KEY`."""

USUAL_ORIGIN = "http://127.0.0.1:5000"
KEY_IS_OPTIONAL = "/v1/events"  # it refuses nobody, but counts only for the key that it is given


class DocumentedApi(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        document["info"]["description"] = DESCRIPTION
        document["components"] = {"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}}
        document["security"] = [{"key": []}, {}]  # a server may have no keys
        for path, operations in document["paths"].items():
            for method, operation in operations.items():
                _complete(operation, method.upper(), path)
        return document


def _complete(operation: dict[str, Any], method: str, path: str) -> None:
    responses = operation["responses"]
    if reply := operation.pop(REPLY_AS_TEXT, None):
        responses["200"]["content"]["application/json"]["example"] = json.loads(reply)
    responses.pop("422", None)  # FastAPI's guess; bad input gets a 400
    responses["default"] = {
        "description": "A failure, with its cause.",
        "content": {"application/json": {"example": samples.ERROR}},
    }
    url = USUAL_ORIGIN + re.sub(r"\{\w+\}", str(samples.MODEL["id"]), path)
    command = ["curl", url]
    if needs_key(method, path) or path == KEY_IS_OPTIONAL:
        command += ["-H", '"Authorization: Bearer $COPILOT_PROXY_API_KEY"']
    if not needs_key(method, path):
        operation["security"] = []
    if body := operation.get("requestBody"):
        example = json.dumps(body["content"]["application/json"]["example"], ensure_ascii=False)
        command += ["-d", shlex.quote(example)]
    operation["x-codeSamples"] = [{"lang": "Shell", "label": "curl", "source": " ".join(command)}]

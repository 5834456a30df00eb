"""Documents the bodies that we read and write ourselves, which FastAPI therefore cannot see."""

import json
from typing import Any

from pydantic import BaseModel

from copilot_proxy.api.dialects.body import Json
from copilot_proxy.api.reference.fields import MEANINGS

REPLY_AS_TEXT = "x-reply"

# Pydantic leaves a bound under its own name when the type has a validator.
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}


def document_body(schema: type[BaseModel], example: Json, reply: Json | None = None) -> Json:
    """Return the `openapi_extra` of a route that takes this body."""
    root = schema.model_json_schema(ref_template="{model}")
    definitions = root.pop("$defs", {})

    def inline(node: Any) -> Any:
        if isinstance(node, list):
            return [inline(item) for item in node]
        if not isinstance(node, dict):
            return node
        node = definitions.get(node.pop("$ref", None), {}) | node
        for name, field in node.get("properties", {}).items():
            if "description" not in field:
                field["description"] = MEANINGS[name]
        return {_BOUNDS.get(key, key): inline(value) for key, value in node.items()}

    content = {"application/json": {"schema": inline(root), "example": example}}
    body: Json = {"requestBody": {"required": True, "content": content}}
    return body | document_reply(reply) if reply else body


def document_example(example: Json) -> Json:
    """Return the `openapi_extra` of a route whose body is another product's to describe."""
    content = {"application/json": {"schema": {"type": "object"}, "example": example}}
    return {"requestBody": {"content": content}}


def document_reply(example: Json) -> Json:
    """Return the `openapi_extra` of a route that takes no body."""
    # As text, since FastAPI would drop its nulls. The document's last step reads it back.
    return {REPLY_AS_TEXT: json.dumps(example)}

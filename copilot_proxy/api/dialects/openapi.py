"""Documents the bodies that we read ourselves, which FastAPI therefore cannot see."""

from typing import Any

from pydantic import BaseModel

from copilot_proxy.api.dialects.body import Json

# Pydantic leaves a bound under its own name when the type has a validator.
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}


def document_body(schema: type[BaseModel], example: Json) -> Json:
    """A route's `openapi_extra`."""
    root = schema.model_json_schema(ref_template="{model}")
    definitions = root.pop("$defs", {})

    def inline(node: Any) -> Any:
        if isinstance(node, list):
            return [inline(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            return inline(definitions[node["$ref"]])
        return {_BOUNDS.get(key, key): inline(value) for key, value in node.items()}

    content = {"application/json": {"schema": inline(root), "example": example}}
    return {"requestBody": {"required": True, "content": content}}

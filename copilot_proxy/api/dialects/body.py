"""Reads a request's body as JSON, whatever its Content-Type, and checks it against limits."""

import asyncio
import json
from typing import Annotated, TypeVar

import numpy as np
from fastapi import Request
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    model_validator,
)

from copilot_proxy.errors import BodyTooLarge, InvalidRequest

MAX_BODY_BYTES = 4 * 2**20
MAX_NESTING = 32
# Parsing holds the event loop, and its time and memory follow the values more than the bytes.
MAX_VALUES = 150_000

_LONG_BODY = 2**18
_TOO_LARGE = f"The request body is over the limit of {MAX_BODY_BYTES} bytes."
_TOO_DEEP = f"The request body is nested more than {MAX_NESTING} levels deep."
_TOO_MANY = f"The request body is over the limit of {MAX_VALUES} JSON values."

Json = dict[str, object]
Schema = TypeVar("Schema", bound=BaseModel)


async def read_json(request: Request) -> Json:
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise BodyTooLarge(_TOO_LARGE)
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise BodyTooLarge(_TOO_LARGE)
    # On a thread, the event loop gets a turn between one pass over the text and the next.
    data = bytes(body)
    return await asyncio.to_thread(_parse, data) if len(data) > _LONG_BODY else _parse(data)


def validate(schema: type[Schema], body: Json) -> Schema:
    """Check a body against a schema. The error names the first fault, but never quotes a value."""
    try:
        return schema.model_validate(body)
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        field = str(fault["loc"][0])
        place = ".".join(map(str, fault["loc"]))
        message = fault["msg"].removeprefix("Value error, ")
        raise InvalidRequest(f"{place}: {message}.", param=field) from None


def _parse(body: bytes) -> Json:
    if _has_too_many_values(body):
        raise BodyTooLarge(_TOO_MANY)
    try:
        value = json.loads(body)
    except RecursionError:
        raise InvalidRequest(_TOO_DEEP) from None
    except json.JSONDecodeError as error:
        raise InvalidRequest(f"The request body is not valid JSON: {error}.") from None
    except UnicodeDecodeError:
        raise InvalidRequest("The request body is not valid JSON: it is not UTF-8.") from None
    except ValueError:
        raise InvalidRequest("The request body holds a number with too many digits.") from None
    if not isinstance(value, dict):
        raise InvalidRequest("The request body must be a JSON object.")
    if _is_too_deep(value):
        raise InvalidRequest(_TOO_DEEP)
    return value


def _has_too_many_values(body: bytes) -> bool:
    """Count the values without parsing. An object's names count as values."""

    def is_over(data: bytes) -> bool:
        return len(data) > MAX_VALUES and sum(map(data.count, b",:[{")) > MAX_VALUES

    if not is_over(body):
        return False
    unescaped = body.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    # Among NUL bytes, a quote may be half of some other character.
    if unescaped.count(b'"') > 2 * MAX_VALUES or b"\0" in body:
        return True
    return is_over(b"".join(unescaped.split(b'"')[::2]))  # without what the strings hold


def _is_too_deep(value: dict[str, object]) -> bool:
    level: list[dict[str, object] | list[object]] = [value]
    for _ in range(MAX_NESTING):
        level = [
            child
            for parent in level
            if parent
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
    return bool(level)


class Strict(BaseModel):
    """A null field counts as absent, an unknown one is ignored, and no type is guessed."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False, extra="ignore")

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, fields: object) -> object:
        if isinstance(fields, dict):
            return {name: value for name, value in fields.items() if value is not None}
        return fields


def read_text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("Input should be a string")
    try:
        value.encode()
    except UnicodeEncodeError:
        # Editors that cut their window by UTF-16 units can leave half an emoji at its edge.
        return _without_surrogates(value)
    return value


def _without_surrogates(text: str) -> str:
    # A codec or a pattern would take a call for each one, and a body can hold a million.
    points = np.array([text]).view(np.uint32).astype("<u4")
    points[(points >= 0xD800) & (points <= 0xDFFF)] = 0xFFFD
    return points.tobytes().decode("utf-32-le")


def _integer(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


Text = Annotated[str, BeforeValidator(read_text)]
Integer = Annotated[int, BeforeValidator(_integer)]

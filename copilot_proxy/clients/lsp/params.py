"""The parameters that lsprotocol does not know, and so does not check."""

from typing import TypeVar

from pydantic import BaseModel, NonNegativeInt, ValidationError
from pydantic.alias_generators import to_camel
from pygls.exceptions import JsonRpcInvalidParams


class Options(BaseModel, alias_generator=to_camel):
    """The editor's `initializationOptions`."""

    has_status_bar: bool = False
    is_trusted: bool = True
    draws_next_edits: bool = False
    disabled_languages: frozenset[str] = frozenset()


class _Document(BaseModel):
    uri: str
    version: int | None = None


class _Position(BaseModel):
    line: NonNegativeInt


class InlineEditParams(BaseModel, alias_generator=to_camel):
    text_document: _Document
    position: _Position


class FocusParams(BaseModel, alias_generator=to_camel):
    text_document: _Document | None = None


_Params = TypeVar("_Params", bound=BaseModel)


def read(model: type[_Params], value: object, name: str) -> _Params:
    try:
        return model.model_validate(value or {}, from_attributes=True)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, [name, *fault["loc"]]))
        raise JsonRpcInvalidParams(f"{where}: {fault['msg']}") from None

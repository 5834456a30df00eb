"""Reads the versioned JSON files that users may also edit by hand."""

from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, ValidationError

from copilot_proxy.errors import SetupError

_Content = TypeVar("_Content", bound=BaseModel)


def _require_absolute(path: Path) -> Path:
    if not path.is_absolute():
        raise ValueError("the path is not absolute")
    return path


AbsolutePath = Annotated[Path, AfterValidator(_require_absolute)]


def read_stored(path: Path, content: type[_Content], name: str) -> _Content | None:
    """Return the file's content, or None if it is missing or blank. `name` is for messages."""
    try:
        text = path.read_text("utf-8-sig")
        return content.model_validate_json(text) if text.strip() else None
    except FileNotFoundError:
        return None
    except OSError as error:
        raise SetupError(f"Cannot read the {name} {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        cause = "it is not UTF-8"
    except ValidationError as error:
        faults = {".".join(map(str, fault["loc"])): fault for fault in error.errors()}
        if "version" in faults and isinstance(faults["version"]["input"], int):
            raise SetupError(f"The {name} {path} needs a newer copilot-proxy.") from None
        place, fault = next(iter(faults.items()))
        cause = f"{place}: {fault['msg'].removeprefix('Value error, ')}".removeprefix(": ")
    raise SetupError(f"The {name} {path} is damaged ({cause}). Mend it, or delete it.")

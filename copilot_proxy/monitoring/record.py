"""The outcome of one request, for the log and the metrics. It holds no code or credential."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from copilot_proxy.completion.completion import Timings
from copilot_proxy.completion.request import Usage

Outcome = Literal["ok", "cancelled", "error"]
CLIENT_LEFT = 499  # nginx's status for it


class Fault(NamedTuple):
    kind: str
    message: str | None


@dataclass(slots=True, kw_only=True)
class RequestRecord:
    id: str
    method: str
    route: str | None = None  # None if it was refused before it reached one
    key_name: str | None = None
    status: int = CLIENT_LEFT
    outcome: Outcome = "cancelled"
    fault: Fault | None = None
    seconds: float = 0.0
    # The rest is for completions that began their answer.
    first_token_seconds: float | None = None
    timings: Timings | None = None
    usage: Usage | None = None
    is_typed_through: bool = False

"""Failures that the user can act on. Each message is one line that names the cause."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # every command imports this module, --help too
    from pydantic import ValidationError

TRITONCLIENT = "tritonclient[grpc], which is not installed: it has no wheel for Windows on Arm"


class ConversionError(Exception):
    """The base of every error whose message is meant for the user."""


class DownloadError(ConversionError):
    """The hub refused, could not be reached, or sent something other than what it listed."""


class ConnectionLost(DownloadError):
    """The network or the server failed, as opposed to the server saying no."""


class Refused(DownloadError):
    """The server does not have the file, or will not give it. Trying again will not help."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class VerificationError(ConversionError):
    """A model directory has missing or damaged files."""

    def __init__(self, message: str, problems: list[str]) -> None:
        super().__init__(message)
        self.problems = problems


def name_some(items: list[str], limit: int = 4, separator: str = ", ") -> str:
    """Join the first few items, so that a message about hundreds of tensors stays readable."""
    rest = f" and {len(items) - limit} more" if len(items) > limit else ""
    return separator.join(items[:limit]) + rest


def first_problem(error: "ValidationError") -> str:
    problem = error.errors()[0]
    field = ".".join(map(str, problem["loc"]))
    return f"{field}: {problem['msg']}" if field else problem["msg"]

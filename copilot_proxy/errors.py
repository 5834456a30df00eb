"""Failures that users are told about. The API maps each to a status; the command prints it."""


class ProxyError(Exception):
    """A failure whose message names the cause, and holds none of the user's code."""


class SetupError(ProxyError):
    """A setting, a model or the machine prevents the server from starting."""


class InvalidRequest(ProxyError):
    """The request cannot be served as it stands."""

    def __init__(self, message: str, *, param: str | None = None) -> None:
        super().__init__(message)
        self.param = param


class BodyTooLarge(InvalidRequest):
    """The request's body is past the stated limit."""


class NotFound(InvalidRequest):
    """The request names something that the server does not have."""


class Unauthorized(ProxyError):
    """The request has no key that the server knows."""


class Forbidden(ProxyError):
    """The caller, or the web page that sent the request, may not have what it asks for."""


class DeadlineExceeded(ProxyError):
    """The request took longer than the server allows."""


class TryLater(ProxyError):
    """The same request may succeed after a pause."""

    def __init__(self, message: str, *, retry_after: int = 1) -> None:
        super().__init__(message)
        self.retry_after = retry_after  # seconds


class RateLimited(TryLater):
    """The caller has used up its requests for now."""


class Busy(TryLater):
    """The server has no room for the request."""


class Unavailable(TryLater):
    """The server takes no requests now."""


class EngineFailure(ProxyError):
    """The engine took a job and could not finish it."""


class EngineUnavailable(EngineFailure, Unavailable):
    """The engine cannot take jobs now, and may later."""


class EngineTimeout(EngineFailure):
    """The engine took a job and then fell silent."""

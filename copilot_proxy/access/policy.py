"""The rules that a server applies to every request."""

from dataclasses import dataclass

from copilot_proxy.access.keyring import Keyring


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    """The defaults set no limits, and suit a server on loopback."""

    keyring: Keyring | None = None
    allowed_origins: frozenset[str] = frozenset()
    host: str = "localhost"  # as the server's users reach it
    is_on_network: bool = False
    rate_limit: int = 0  # requests a minute for each caller
    max_requests: int = 2**31  # open at once for each caller
    deadline: float = 0.0  # seconds

    @property
    def is_private(self) -> bool:
        """Whether it serves one person on this machine. Ask each time: a key may be added."""
        return not (self.is_on_network or (self.keyring and self.keyring.is_required))

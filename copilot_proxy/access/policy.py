"""The rules that a server applies to every request."""

import os
import secrets
from dataclasses import dataclass, field

from copilot_proxy.access.keyring import Keyring

# launch.sh sets this in a container, since it cannot read the server's record there.
OWNER_TOKEN_VARIABLE = "STACK_OWNER_TOKEN"


def _owner_token() -> str:
    return os.environ.get(OWNER_TOKEN_VARIABLE) or secrets.token_hex()


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    """The defaults set no limits, and suit a server on loopback."""

    keyring: Keyring | None = None
    # Whoever sends this is the owner. It is kept in the server's record, which only they can read.
    owner_token: str = field(default_factory=_owner_token, repr=False)
    allowed_origins: frozenset[str] = frozenset()
    host: str = "localhost"  # as the server's users reach it
    is_on_network: bool = False
    rate_limit: int = 0  # requests a minute for each caller
    max_requests: int = 2**31  # open at once for each caller
    deadline: float = 0.0  # seconds

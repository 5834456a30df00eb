"""Who a caller is. The guard decides this once, and all that follows reads it."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Identity:
    id: str  # two callers share sessions, caches and statistics only if this is the same
    key_name: str | None = None
    workspaces: frozenset[Path] | None = frozenset()  # None: all of the owner's
    rate_limit: int | None = None  # None: the server's

    @property
    def is_owner(self) -> bool:
        return self == OWNER

    @property
    def is_anonymous(self) -> bool:
        return self.key_name is None and not self.is_owner


OWNER = Identity("", workspaces=None)
STRANGER = Identity("stranger")  # on a route that needs no key, though the server has keys

"""The keys file. It holds hashes, so reading it gives nobody a key."""

import hashlib
import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from converter.files import exclusively
from copilot_proxy.config.files import replace_file
from copilot_proxy.config.stored import AbsolutePath, read_stored
from copilot_proxy.config.workspaces import why_unfit
from copilot_proxy.errors import SetupError

_NAME = r"\w[\w.@+-]{0,63}"

Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class OldSecret(BaseModel):
    """A secret that a rotation replaced, and that works until its grace period ends."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    sha256: Digest
    expires: AwareDatetime


class Key(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    sha256: Digest
    created: AwareDatetime
    rate_limit: int | None = Field(None, ge=0)  # requests a minute; None takes the server's
    workspaces: tuple[AbsolutePath, ...] = ()  # version 1 had none, so its keys get the model alone
    expires: AwareDatetime | None = None
    first_sha256: Digest | None = None  # set by the first rotation
    old_secrets: tuple[OldSecret, ...] = ()

    @property
    def id(self) -> str:
        """Statistics are kept under this id, which no rotation changes."""
        return self.first_sha256 or self.sha256

    def end_of(self, sha256: str) -> datetime | None:
        """Return when one of this key's secrets stops working."""
        ends = [self.expires, *(old.expires for old in self.old_secrets if old.sha256 == sha256)]
        return min(filter(None, ends), default=None)


class _KeysFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: Literal[1, 2]
    keys: list[Key]


def has_passed(moment: datetime | None) -> bool:
    return moment is not None and moment <= _now()


def digest(secret: str) -> str:
    # A key is 192 random bits, so a salt or a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


def read_keys(path: Path) -> list[Key]:
    if (stored := read_stored(path, _KeysFile, "keys file")) is None:
        problem = "The keys file is empty:" if path.exists() else "There is no keys file at"
        raise SetupError(f"{problem} {path}. `copilot-proxy keys add NAME` makes one.")
    return stored.keys


def add_key(
    path: Path,
    name: str,
    *,
    rate_limit: int | None = None,
    workspaces: Iterable[Path] = (),
    expires: datetime | None = None,
) -> str:
    """Add a key to the file, and return its secret, which is kept nowhere."""
    if not re.fullmatch(_NAME, name):
        raise SetupError("A key's name is 1 to 64 letters and digits; . _ @ + - may follow one.")
    secret = _new_secret()
    key = Key(
        name=name,
        sha256=digest(secret),
        created=_now(),
        rate_limit=rate_limit,
        workspaces=_checked(workspaces),
        expires=expires,
    )
    with _editing(path) as keys:
        if any(other.name == name for other in keys):
            raise SetupError(f"{name} has a key already. Rotate it, or use another name.")
        keys.append(key)
    return secret


def rotate_key(path: Path, name: str, *, grace_ends: datetime | None = None) -> str:
    """Give a key a new secret, and return it. Older ones work until `grace_ends` at the latest."""
    secret = _new_secret()

    def rotated(key: Key) -> dict[str, object]:
        if has_passed(key.expires):
            raise SetupError(
                f"{name}'s key has expired. `copilot-proxy keys expire {name} WHEN` renews it."
            )
        end = grace_ends or _now()
        ends = {old.sha256: min(old.expires, end) for old in key.old_secrets} | {key.sha256: end}
        olds = (OldSecret(sha256=sha256, expires=expires) for sha256, expires in ends.items())
        return {
            "sha256": digest(secret),
            "first_sha256": key.id,
            "old_secrets": tuple(old for old in olds if not has_passed(old.expires)),
        }

    _change(path, name, rotated)
    return secret


def set_workspaces(path: Path, name: str, workspaces: Iterable[Path]) -> None:
    _change(path, name, lambda _: {"workspaces": _checked(workspaces)})


def set_expiry(path: Path, name: str, expires: datetime | None) -> None:
    _change(path, name, lambda _: {"expires": expires})


def revoke_key(path: Path, name: str) -> None:
    _require_key(path, name)
    with _editing(path) as keys:
        keys[:] = [key for key in keys if key.name != name]


def _change(path: Path, name: str, changes_to: Callable[[Key], dict[str, object]]) -> None:
    _require_key(path, name)
    with _editing(path) as keys:
        keys[:] = [
            key.model_copy(update=changes_to(key)) if key.name == name else key for key in keys
        ]


def _require_key(path: Path, name: str) -> None:
    if all(key.name != name for key in read_keys(path)):
        raise SetupError(f"{path} has no key named {name!r}. `copilot-proxy keys list` names them.")


def _new_secret() -> str:
    return f"cpk_{secrets.token_hex(24)}"


def _now() -> datetime:
    return datetime.now(timezone.utc).replace(microsecond=0)


def _checked(workspaces: Iterable[Path]) -> tuple[Path, ...]:
    folders = tuple(dict.fromkeys(folder.expanduser().resolve() for folder in workspaces))
    if reason := next(filter(None, map(why_unfit, folders)), None):
        raise SetupError(f"--workspace: {reason}.")
    return folders


@contextmanager
def _editing(path: Path) -> Iterator[list[Key]]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with exclusively(path.resolve()):
            stored = read_stored(path, _KeysFile, "keys file")
            keys = stored.keys if stored else []
            yield keys
            text = _KeysFile(version=2, keys=keys).model_dump_json(indent=2, exclude_defaults=True)
            # The server often runs as another user, as it does in a container.
            mode = path.stat().st_mode if path.exists() else 0o644
            replace_file(path, f"{text}\n".encode(), mode=mode)
    except OSError as error:
        raise SetupError(f"Cannot write the keys file {path}: {error.strerror}.") from None

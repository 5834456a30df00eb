"""What the stack's owner adds to the proxy's service: a token, and the workspaces' mounts.

A request through a container's port comes from no account, so only the token tells the owner.
"""

import hashlib
import json
import os
import secrets
from pathlib import Path

from copilot_proxy.access.policy import OWNER_TOKEN_VARIABLE
from copilot_proxy.config.envfile import PREFIX
from copilot_proxy.config.files import replace_file, write_private
from copilot_proxy.config.folders import state_folder
from copilot_proxy.deploy.compose.workspaces import Workspaces
from copilot_proxy.deploy.config import Config
from copilot_proxy.network.client import Endpoint, completions_url

_GLOBAL_IGNORE_FILE = "/home/copilot/.config/git/ignore"


def read_owner_token() -> str | None:
    """Return the token of the user's stacks, or None if they have never launched one."""
    try:
        return _token_file().read_text("ascii", errors="ignore").strip() or None
    except FileNotFoundError:
        return None


def stack_endpoint(config: Config, api_key: str | None) -> Endpoint:
    """Return the way to a stack that is up. If it is down, anyone may hold its port."""
    return Endpoint(completions_url(config.url), api_key, read_owner_token())


def write_owner_file(folder: Path, workspaces: Workspaces) -> Path:
    """Write, in a private folder, the Compose file that the proxy's service extends."""
    # The token outlives a launch, because editors keep it in their settings.
    if (token := read_owner_token()) is None:
        write_private(_token_file(), (token := f"cpo_{secrets.token_hex(24)}").encode())
    volumes = [_read_only(path, path) for path in workspaces.mounts]
    if rules := workspaces.global_ignore_rules():
        # Named by its content, so that Compose makes a new container when the rules change.
        copy = folder / f"git-ignore-{hashlib.sha256(rules).hexdigest()[:12]}"
        replace_file(copy, rules, mode=0o644)
        volumes.append(_read_only(copy, Path(_GLOBAL_IGNORE_FILE)))
    environment = {
        OWNER_TOKEN_VARIABLE: token,
        PREFIX + "WORKSPACE": os.pathsep.join(map(str, workspaces.of_owner)),
    }
    service = {"environment": environment, "volumes": volumes, "group_add": workspaces.groups}
    # JSON is YAML. Compose would take a lone $ for a variable.
    text = json.dumps({"services": {"owner": service}}, ensure_ascii=False).replace("$", "$$")
    write_private(file := folder / "owner.yaml", os.fsencode(text))
    return file


def _read_only(source: Path, target: Path) -> dict[str, object]:
    return {"type": "bind", "source": str(source), "target": str(target), "read_only": True}


def _token_file() -> Path:
    return state_folder() / "stack-token"

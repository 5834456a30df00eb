"""Who may use a stack in Docker."""

import os
from collections.abc import Mapping
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from copilot_proxy.config.envfile import PREFIX
from copilot_proxy.deploy.compose.mounts import in_container
from copilot_proxy.deploy.config import Config
from copilot_proxy.errors import SetupError
from copilot_proxy.network.addresses import is_beyond_loopback, refuse_open_access
from copilot_proxy.service.keys_in_use import choose_keys_file, names_of
from copilot_proxy.settings import load_settings

ANONYMOUS, NO_KEYS = PREFIX + "ALLOW_ANONYMOUS", PREFIX + "NO_KEYS"


def keys_file_of(config: Config) -> Path | None:
    flags = {"keys_file": config.path(PREFIX + "KEYS_FILE"), "no_keys": config.get(NO_KEYS)}
    settings = load_settings(flags, Path(os.devnull), variables={})
    file = choose_keys_file(settings, names_of(config.port), config.directory)
    return file and file.resolve()


def access_variables(config: Config) -> dict[str, str]:
    variables = {"KEYS_DIR": "", "KEYS_FILE_IN_CONTAINER": ""}
    variables[PREFIX + "KEYS_FILE"] = ""  # that is its path on this machine
    if (file := keys_file_of(config)) is None:
        return variables
    if not file.is_file():
        raise SetupError(
            f"There is no keys file at {file}. `copilot-proxy keys add NAME` makes it."
        )
    # The file is replaced at each change, which a mount of the file itself would not follow.
    seen_as = in_container(file, file.parent, "/keys")
    return variables | {"KEYS_DIR": str(file.parent), "KEYS_FILE_IN_CONTAINER": seen_as}


def is_open_to_all(host: str, variables: Mapping[str, str]) -> bool:
    """Raise SetupError, as the server itself would, if it would be open by accident."""
    if variables["KEYS_DIR"] or not is_beyond_loopback(host):
        return False
    if not allows_anonymous(variables):
        refuse_open_access(host)
    return True


def allows_anonymous(variables: Mapping[str, str]) -> bool:
    value = variables.get(ANONYMOUS, "").strip()
    try:
        return TypeAdapter(bool).validate_python(value or False)
    except ValidationError:
        raise SetupError(f"{ANONYMOUS} must be true or false, not {value!r}.") from None

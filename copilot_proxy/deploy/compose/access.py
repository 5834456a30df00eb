"""Who may use a stack in Docker."""

from collections.abc import Mapping

from pydantic import TypeAdapter, ValidationError

from copilot_proxy.access.keys import DEFAULT_KEYS_FILE
from copilot_proxy.deploy.compose.mounts import in_container
from copilot_proxy.deploy.config import PREFIX, Config
from copilot_proxy.errors import SetupError
from copilot_proxy.network.addresses import is_beyond_loopback, refuse_open_access

ANONYMOUS = PREFIX + "ALLOW_ANONYMOUS"


def access_variables(config: Config) -> dict[str, str]:
    # FauxPilot had no keys, and its teams' editors must keep working.
    anonymous = config.get(ANONYMOUS) or ("true" if config.is_open_as_fauxpilot_was else "")
    variables = {ANONYMOUS: anonymous, "KEYS_DIR": "", "KEYS_FILE_IN_CONTAINER": ""}
    variables[PREFIX + "KEYS_FILE"] = ""  # that is its path on this machine
    named = config.path(PREFIX + "KEYS_FILE")
    file = named or (config.directory / DEFAULT_KEYS_FILE).resolve()
    if named is None and not file.parent.exists():
        return variables
    if not file.is_file():
        raise SetupError(
            f"There is no keys file at {file}. `copilot-proxy keys add NAME` makes it."
        )
    # The file is replaced at each change, which a mount of the file itself would not follow.
    seen_as = in_container(file, file.parent, "/keys")
    return variables | {"KEYS_DIR": str(file.parent), "KEYS_FILE_IN_CONTAINER": seen_as}


def is_open_to_all(host: str, variables: Mapping[str, str]) -> bool:
    """Raises SetupError if it would be without being meant to, as the server itself would."""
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

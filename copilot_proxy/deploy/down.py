"""Stops the Docker stack. It needs neither `.venv` nor a readable `.env`."""

from pathlib import Path

from copilot_proxy.config.envfile import PREFIX
from copilot_proxy.deploy import STARTED_MARK
from copilot_proxy.deploy.compose.command import Compose, project_variables
from copilot_proxy.deploy.config import Config
from copilot_proxy.errors import SetupError


def down(directory: Path, *, has_stopped_a_server: bool) -> None:
    variables = _compose_variables(directory)
    if variables is not None and (STARTED_MARK.exists() or not has_stopped_a_server):
        # Compose checks the whole file even to stop it, and these two may be in any state.
        Compose.find(variables | {PREFIX + "HOST": "", PREFIX + "PORT": ""}).down()
        STARTED_MARK.unlink(missing_ok=True)
        print("The Docker stack is down.")
    elif not has_stopped_a_server:
        print("Nothing was running.")


def _compose_variables(directory: Path) -> dict[str, str] | None:
    """Return Compose's variables, or None if Docker was neither started nor named."""
    try:
        config = Config.load(directory)
        variables, is_named = project_variables(config.saved), config.profile is not None
    except SetupError:
        variables, is_named = {}, False
    if not STARTED_MARK.exists():
        return variables if is_named else None
    project = STARTED_MARK.read_text()
    return variables | ({"COMPOSE_PROJECT_NAME": project} if project else {})

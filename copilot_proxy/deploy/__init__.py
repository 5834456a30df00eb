"""Installs, sets up and checks the stack, and runs it in Docker Compose.

The installer imports `config`, `tools`, `down`, `progress`, `engine`, `gpus.inventory`,
`compose.command` and `compose.engine` before any package is installed, so those use only the
standard library.
"""

from copilot_proxy.config.sources import CHECKOUT

RUN_DIR = CHECKOUT / ".run"
# There while the Docker stack is up. It holds the Compose project's name, if one was set.
STARTED_MARK = RUN_DIR / "compose.started"

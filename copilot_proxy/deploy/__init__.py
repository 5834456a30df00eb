"""Sets up, starts, stops and checks the stack: a server on this machine, or Docker Compose.

The installer imports `config`, `tools`, `local`, `down`, `progress`, `engine`, `gpus.inventory`,
`compose.command` and `network.ports` before any package is installed, so those use only the
standard library.
"""

from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
RUN_DIR = CHECKOUT / ".run"
# There while the Docker stack is up. It holds the Compose project's name, if one was set.
STARTED_MARK = RUN_DIR / "compose.started"

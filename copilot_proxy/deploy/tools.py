"""Asks other programs short questions."""

import subprocess
from pathlib import Path


def output_of(*command: str | Path, timeout: float = 30) -> str | None:
    """What the command prints, or None if it is missing, fails or hangs."""
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            check=True,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None

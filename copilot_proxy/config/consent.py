"""Explains macOS's refusal to let a background program read a user's folders."""

import errno
import os
import sys
from pathlib import Path


def with_consent_advice(message: str) -> str:
    """Add the remedy to a message about that refusal. Ordinary permissions give another errno."""
    is_refusal = sys.platform == "darwin" and os.strerror(errno.EPERM) in message
    if not is_refusal or "Full Disk Access" in message:
        return message
    return (
        f"{message} macOS keeps Desktop, Documents, Downloads and external drives from programs "
        f"that lack your consent. Move the files elsewhere, or add {Path(sys.executable).resolve()}"
        " under System Settings > Privacy & Security > Full Disk Access."
    )

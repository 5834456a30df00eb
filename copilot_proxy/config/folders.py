"""The user's own folders, where the system keeps such things."""

from pathlib import Path

from platformdirs import user_config_path, user_state_path

NAME = "copilot-proxy"


def config_folder() -> Path:
    """For what the user chose."""
    return user_config_path(NAME, appauthor=False)


def state_folder() -> Path:
    """For what a running server writes: its log, its counts of use, its indexes."""
    return user_state_path(NAME, appauthor=False)

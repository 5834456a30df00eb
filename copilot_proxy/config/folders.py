"""The user's own folders, where the system keeps such things."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path, user_config_path, user_state_path

from copilot_proxy.errors import SetupError

NAME = "copilot-proxy"


def config_folder() -> Path:
    """The folder for what the user chose."""
    return user_config_path(NAME, appauthor=False)


def state_folder() -> Path:
    """The folder for what a running server writes: its log, its statistics and its indexes."""
    return user_state_path(NAME, appauthor=False)


def cache_folder() -> Path:
    """The folder for models. On macOS and Windows, those under ~/.cache are first moved there."""
    folder = user_cache_path(NAME, appauthor=False)
    old = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / NAME / "models"
    if os.path.isdir(old) and old.resolve() != (folder / "models").resolve():  # noqa: PTH112
        _move_models(old, folder / "models")
    return folder


def _move_models(old: Path, new: Path) -> None:
    try:
        new.mkdir(parents=True, exist_ok=True)
        for model in old.iterdir():
            if not (new / model.name).exists():
                shutil.move(model, new)
    except OSError as error:
        raise SetupError(f"Cannot move the models from {old} to {new}: {error}.") from None
    with suppress(OSError):  # a model that is in both places is left for the user to delete
        old.rmdir()

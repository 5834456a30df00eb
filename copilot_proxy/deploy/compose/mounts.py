"""Files of this machine as the containers see them."""

import stat
from pathlib import Path

from copilot_proxy.deploy.config import Config
from copilot_proxy.deploy.gpus.placement import MOUNT_POINT
from copilot_proxy.errors import SetupError


def in_container(path: Path, mounted: Path, mount_point: str = MOUNT_POINT) -> str:
    """Return the path inside the container, whose user can read only what everyone can."""
    way = [path, *(parent for parent in path.parents if parent.is_relative_to(mounted))]
    if closed := [step for step in way if not step.stat().st_mode & stat.S_IROTH]:
        raise SetupError(f"The container cannot read {closed[-1]}. Fix: chmod -R a+rX on it.")
    return f"{mount_point}/{path.relative_to(mounted).as_posix()}"


def hub_cache_mount(config: Config) -> dict[str, str]:
    return {"HF_CACHE_DIR": str(config.path("HF_CACHE_DIR") or config.directory / ".hf_cache")}

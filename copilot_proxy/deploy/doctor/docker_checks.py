"""Whether Docker or podman can run the stack."""

import shutil
from pathlib import Path

from copilot_proxy.deploy.compose.command import Compose
from copilot_proxy.deploy.compose.engine import find_engine, require_engine
from copilot_proxy.deploy.compose.images import SHARED_MEMORY_BYTES
from copilot_proxy.deploy.doctor.gpu_checks import CannotTell
from copilot_proxy.errors import SetupError

_CDI_FOLDERS = Path("/etc/cdi"), Path("/var/run/cdi")


def check_compose() -> str:
    compose = Compose.find({})
    return f"{' '.join(compose.command)} {compose.version}"


def check_engine() -> str:
    engine = require_engine()
    return f"{'podman' if engine.is_podman else 'engine'} {engine.version}"


def check_container_toolkit() -> str:
    engine = find_engine()
    if engine and engine.is_podman:
        return _check_device_specification()
    # Docker finds the hook on PATH whether or not a runtime is registered.
    if shutil.which("nvidia-container-runtime-hook"):
        return "its hook is installed"
    info = engine and engine.ask("info", "--format", "{{.OperatingSystem}} {{json .Runtimes}}")
    if not info:
        raise CannotTell("Docker does not answer")
    if "Docker Desktop" in info or '"nvidia"' in info:
        return "Docker has the NVIDIA runtime"
    raise SetupError(
        "Containers cannot reach the GPUs. Install NVIDIA's nvidia-container-toolkit, then: "
        "sudo nvidia-ctk runtime configure --runtime=docker && sudo systemctl restart docker"
    )


def _check_device_specification() -> str:
    if file := next((f for folder in _CDI_FOLDERS for f in folder.glob("nvidia*")), None):
        return f"podman finds the GPUs in {file}"
    raise SetupError(
        "Containers cannot reach the GPUs. Install NVIDIA's nvidia-container-toolkit, then: "
        "sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml"
    )


def check_shared_memory(container: str | None) -> str:
    inspect = "inspect", "--format", "{{.HostConfig.ShmSize}}"
    size = engine.ask(*inspect, container) if container and (engine := find_engine()) else ""
    if not size.isdigit():
        raise CannotTell("Triton's container does not exist yet")
    found = f"Triton's container has {int(size) // 2**20:,} MB"
    if int(size) < SHARED_MEMORY_BYTES:
        raise SetupError(
            f"{found} of it, and needs {SHARED_MEMORY_BYTES // 2**20:,}. Keep `shm_size: 2gb` in "
            "any Compose override, then ./shutdown.sh && ./launch.sh"
        )
    return found

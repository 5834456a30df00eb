"""Whether Docker can run the stack."""

import shutil

from copilot_proxy.deploy.compose.command import Compose, require_engine
from copilot_proxy.deploy.compose.images import SHARED_MEMORY_BYTES
from copilot_proxy.deploy.doctor.gpu_checks import CannotTell
from copilot_proxy.deploy.tools import output_of
from copilot_proxy.errors import SetupError


def check_compose() -> str:
    compose = Compose.find({})
    return f"{' '.join(compose.command)} {compose.version}"


def check_engine() -> str:
    return f"engine {require_engine()}"


def check_container_toolkit() -> str:
    # Docker finds the hook on PATH whether or not a runtime is registered.
    if shutil.which("nvidia-container-runtime-hook"):
        return "its hook is installed"
    info = output_of("docker", "info", "--format", "{{.OperatingSystem}} {{json .Runtimes}}")
    if info is None:
        raise CannotTell("Docker does not answer")
    if "Docker Desktop" in info or '"nvidia"' in info:
        return "Docker has the NVIDIA runtime"
    raise SetupError(
        "Containers cannot reach the GPUs. Install NVIDIA's nvidia-container-toolkit, then: "
        "sudo nvidia-ctk runtime configure --runtime=docker && sudo systemctl restart docker"
    )


def check_shared_memory(container: str | None) -> str:
    inspect = ("docker", "inspect", "--format", "{{.HostConfig.ShmSize}}")
    size = (container and output_of(*inspect, container)) or ""
    if not size.strip().isdigit():
        raise CannotTell("Triton's container does not exist yet")
    found = f"Triton's container has {int(size) // 2**20:,} MB"
    if int(size) < SHARED_MEMORY_BYTES:
        raise SetupError(
            f"{found} of it, and needs {SHARED_MEMORY_BYTES // 2**20:,}. Keep `shm_size: 2gb` in "
            "any Compose override, then ./shutdown.sh && ./launch.sh"
        )
    return found

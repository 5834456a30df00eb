"""Whether this machine's driver and GPUs can run a model's Triton image.

A check returns what it found, or raises a SetupError that holds the fix.
"""

from collections.abc import Callable, Sequence
from functools import partial

from copilot_proxy.deploy.compose import images
from copilot_proxy.deploy.compose.deployment import Deployment
from copilot_proxy.deploy.compose.images import Image
from copilot_proxy.deploy.compose.repository import Repository
from copilot_proxy.deploy.gpus.inventory import Gpu
from copilot_proxy.deploy.gpus.memory import bytes_per_gpu, gib
from copilot_proxy.errors import SetupError

Check = tuple[str, Callable[[], str]]


class CannotTell(Exception):
    """A check has nothing to go on. That is not a failure."""


def gpu_checks(deployment: Deployment, *, is_running: bool) -> list[Check]:
    repository, gpus = deployment.repository, deployment.gpus
    if repository is None:
        return []
    return [
        ("Driver", partial(check_driver, repository.image, gpus)),
        ("Compute capability", partial(check_capability, repository.image, gpus)),
        ("GPU memory", partial(check_memory, repository, gpus, is_running=is_running)),
    ]


def gpu_warnings(deployment: Deployment) -> list[str]:
    """Run the checks as warnings: some rest on estimates, and must not stop a stack that works."""
    warnings = []
    for _, check in gpu_checks(deployment, is_running=True):
        try:
            check()
        except SetupError as problem:
            warnings.append(str(problem))
        except CannotTell:
            continue
    return warnings


def check_driver(image: Image, gpus: Sequence[Gpu]) -> str:
    needs = f"the {image.name} image has CUDA {image.cuda}"
    if not gpus:
        raise SetupError(
            f"nvidia-smi shows no GPU. Install NVIDIA's driver, {image.oldest_driver} or later "
            "(for WSL2, in Windows), and reboot; or use the CPU: ./setup.sh --stack local"
        )
    driver = _dotted(gpus[0].driver)
    if gpus[0].driver < (image.oldest_driver,):
        raise SetupError(
            f"Driver {driver} is too old: {needs}. Upgrade to {image.oldest_driver} or later."
        )
    return f"{driver}; {needs}"


def check_capability(image: Image, gpus: Sequence[Gpu]) -> str:
    known = [(gpu.name, gpu.capability) for gpu in gpus if gpu.capability]
    if not known:
        raise CannotTell("nvidia-smi does not report it")
    for name, capability in known:
        found = f"The {name} has compute capability {_dotted(capability)}"
        if capability < image.oldest_gpu:
            raise SetupError(
                f"{found}, and the {image.name} image needs {_dotted(image.oldest_gpu)}. "
                "Use the embedded engine: ./setup.sh --stack local"
            )
        if image.newest_gpu and capability > image.newest_gpu:
            is_hopper = capability <= (images.FASTERTRANSFORMER.newest_gpu or ())
            raise SetupError(
                f"{found}, and the {image.name} image was made for {_dotted(image.newest_gpu)} at "
                f"most. Convert again: ./setup.sh --backend {'ft' if is_hopper else 'transformers'}"
            )
    return ", ".join(f"{_dotted(capability)} ({name})" for name, capability in known)


def check_memory(repository: Repository, gpus: Sequence[Gpu], *, is_running: bool) -> str:
    if not repository.gpu_bytes:
        raise CannotTell("the model's size is not known before it is loaded")
    if not gpus or not all(gpu.total_bytes for gpu in gpus):
        raise CannotTell("nvidia-smi does not report it")
    needed = bytes_per_gpu(repository.gpu_bytes, len(gpus), repository.replicated_bytes)
    for gpu in gpus:
        found = f"The model needs about {gib(needed)} on GPU {gpu.index} ({gpu.name})"
        if gpu.total_bytes and gpu.total_bytes < needed:
            raise SetupError(
                f"{found}, which has {gib(gpu.total_bytes)}. "
                "Choose a smaller model or more GPUs with ./setup.sh."
            )
        # Once Triton runs, the memory in use is its own.
        if not is_running and gpu.free_bytes is not None and gpu.free_bytes < needed:
            raise SetupError(
                f"{found}, which has only {gib(gpu.free_bytes)} free. "
                "Stop what nvidia-smi shows there, or name another GPU in GPUS."
            )
    return f"the model needs about {gib(needed)} on each GPU"


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))

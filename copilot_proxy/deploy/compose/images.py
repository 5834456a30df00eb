"""The Triton images, and what each asks of the driver and the GPUs."""

from dataclasses import dataclass

# Docker's own 64 MB is too little for NCCL and for Triton's Python backend.
SHARED_MEMORY_BYTES = 2 * 2**30


@dataclass(frozen=True, slots=True)
class Image:
    name: str  # built from docker/triton-<name>.Dockerfile
    cuda: str
    oldest_driver: int
    oldest_gpu: tuple[int, int]
    newest_gpu: tuple[int, int] | None
    is_sharded: bool


# FasterTransformer was archived before any GPU newer than Hopper, and CUDA 11.7 before Hopper.
FASTERTRANSFORMER = Image("fastertransformer", "11.8", 520, (6, 0), (9, 0), is_sharded=True)
FAUXPILOT = Image("fauxpilot", "11.7", 515, (6, 0), (8, 9), is_sharded=True)
FAUXPILOT_PYTHON = Image("fauxpilot-python", "11.7", 515, (6, 0), (8, 9), is_sharded=False)
# The limits are those of the CUDA that torch brings, which is newer than the image's own.
TRANSFORMERS = Image("transformers", "13.0", 580, (7, 5), None, is_sharded=False)
IMAGES = (FASTERTRANSFORMER, FAUXPILOT, FAUXPILOT_PYTHON, TRANSFORMERS)

# What FasterTransformer's CMakeLists.txt accepts as -DSM.
_BUILD_TARGETS = ((6, 0), (6, 1), (7, 0), (7, 5), (8, 0), (8, 6), (9, 0))


def build_targets(capabilities: list[tuple[int, ...] | None]) -> str:
    """The -DSM value for these GPUs, since each target adds to an already long build."""
    nearest = [
        max((target for target in _BUILD_TARGETS if target <= (capability or ())), default=None)
        for capability in capabilities
    ]
    targets = _BUILD_TARGETS if not nearest or None in nearest else filter(None, nearest)
    return ",".join(f"{major}{minor}" for major, minor in sorted(set(targets)))

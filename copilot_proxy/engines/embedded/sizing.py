"""Defaults that fit this machine, and refusals of settings that cannot."""

from dataclasses import dataclass
from typing import Literal, Protocol

from copilot_proxy.engines.embedded import machine
from copilot_proxy.errors import SetupError

Device = Literal["auto", "cpu", "gpu"]

DEFAULT_SLOTS = 4
# A CPU needs many seconds to prefill more than this; a GPU can take Copilot's whole prompt.
DEFAULT_CPU_CONTEXT, DEFAULT_GPU_CONTEXT = 4096, 8192
SMALLEST_DEFAULT_CONTEXT = 1024
# Our kernels gain little above 64 tokens, and llama.cpp's fast attention needs as many.
CPU_CHUNK, GPU_CHUNK = 64, 256
MAX_SWAP_BYTES, SWAP_SHARE = 512 * 2**20, 1 / 8  # of the memory that is left


class ModelShape(Protocol):
    num_bytes: int
    trained_context: int

    @property
    def kv_bytes_per_token(self) -> int: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class Size:
    context_length: int
    num_slots: int
    num_threads: int
    use_gpu: bool
    swap_bytes: int = 0

    @property
    def chunk_size(self) -> int:
        """How many prompt tokens are prefilled between two looks at the other requests."""
        return GPU_CHUNK if self.use_gpu else CPU_CHUNK

    def __str__(self) -> str:
        device = "the GPU" if self.use_gpu else f"the CPU ({self.num_threads} threads)"
        return f"{self.num_slots} slots of {self.context_length:,} tokens on {device}"


def should_use_gpu(device: Device, *, has_gpu: bool) -> bool:
    if device == "gpu" and not has_gpu:
        raise SetupError(
            "--device gpu was asked for, but llama.cpp was built without GPU support or sees no "
            "GPU. ./launch.sh builds for the GPU that it finds; --device cpu runs without one."
        )
    return has_gpu and device != "cpu"


def choose_size(
    model: ModelShape,
    available: int,
    *,
    use_gpu: bool,
    context_length: int | None,
    num_slots: int | None,
    num_threads: int | None,
) -> Size:
    """Fills in unset sizes to fit `available`, the memory free before the model was loaded."""
    if context_length and context_length > model.trained_context:
        raise SetupError(
            f"--context {context_length} is more than the {model.trained_context} tokens that "
            "this model was trained on."
        )
    default_context = DEFAULT_GPU_CONTEXT if use_gpu else DEFAULT_CPU_CONTEXT
    context = context_length or min(default_context, model.trained_context)
    slots = num_slots or DEFAULT_SLOTS

    # The editor and the compiler share this machine, so the default cache takes half at most.
    spare = available - (0 if use_gpu else model.num_bytes)
    while context * slots * model.kv_bytes_per_token > spare // 2:
        if not num_slots and slots > 1:
            slots -= 1
        elif not context_length and context > SMALLEST_DEFAULT_CONTEXT:
            context //= 2
        else:
            break

    needed = context * slots * model.kv_bytes_per_token
    if not use_gpu and needed > available:
        raise SetupError(
            f"{slots} slots of {context:,} tokens need {needed / 1e9:.1f} GB of memory, and "
            f"{available / 1e9:.1f} GB is free. Lower --context or --slots."
        )
    return Size(
        context_length=context,
        num_slots=slots,
        num_threads=num_threads or machine.usable_cores(),
        use_gpu=use_gpu,
        swap_bytes=min(MAX_SWAP_BYTES, max(0, int((spare - needed) * SWAP_SHARE))),
    )

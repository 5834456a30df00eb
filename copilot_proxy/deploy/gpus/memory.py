"""An estimate of the GPU memory that a model needs."""

from copilot_proxy.catalogue import Entry

# The CUDA context, activations and one request's KV cache.
_RESERVE_PER_GPU = 2**30
_Q8_0_BYTES_PER_VALUE = 34 / 32


def weight_bytes(entry: Entry, bytes_per_value: float) -> int:
    return int(entry.gigabytes * 1e9 / _Q8_0_BYTES_PER_VALUE * bytes_per_value)


def bytes_per_gpu(weights: int, num_gpus: int) -> int:
    return weights // num_gpus + _RESERVE_PER_GPU


def gib(size: float) -> str:
    return f"{size / 2**30:.1f} GiB"

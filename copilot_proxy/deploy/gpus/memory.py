"""An estimate of the GPU memory that a model needs."""

from copilot_proxy.catalogue import Q8_0_BYTES_PER_WEIGHT, Entry

# The CUDA context, activations and one request's KV cache.
_RESERVE_PER_GPU = 2**30
# CodeGen, CodeGen2 and GPT-J, by the size in their names.
_HIDDEN_SIZES = {
    "350M": 1024,
    "1B": 2048,
    "2B": 2560,
    "3_7B": 4096,
    "6B": 4096,
    "7B": 4096,
    "16B": 6144,
}
_VOCABULARY_ROWS = 51_200


def weight_bytes(entry: Entry, bytes_per_value: float) -> int:
    return int(entry.gigabytes * 1e9 / Q8_0_BYTES_PER_WEIGHT * bytes_per_value)


def embedding_and_head_bytes(entry: Entry, bytes_per_value: int) -> int:
    [hidden] = (_HIDDEN_SIZES[part] for part in entry.name.split("-") if part in _HIDDEN_SIZES)
    return 2 * _VOCABULARY_ROWS * hidden * bytes_per_value


def bytes_per_gpu(weights: int, num_gpus: int, replicated: int = 0) -> int:
    """`replicated` is the part of the weights that every GPU holds whole."""
    return (weights - replicated) // num_gpus + replicated + _RESERVE_PER_GPU


def gib(size: float) -> str:
    return f"{size / 2**30:.1f} GiB"

"""Finds a checkpoint's weight files, sharded or not, and the tensors in them."""

from functools import partial
from pathlib import Path

from safetensors import SafetensorError, safe_open

from converter.checkpoint.source import Source
from converter.checkpoint.tensor import SAFETENSORS_DTYPES, Array, StoredTensor
from converter.checkpoint.torch_pickle import read_torch_pickle
from converter.errors import ConversionError

_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_LFS_POINTER = b"version https://git-lfs"


def weight_filenames(source: Source) -> list[str]:
    """List the weight files that transformers would prefer, with their index first if any."""
    for filename in _WEIGHT_FILES:
        if filename in source.filenames:
            return [filename]
        if (index := f"{filename}.index.json") in source.filenames:
            shards = source.read_json(index).get("weight_map")
            if not isinstance(shards, dict):
                raise ConversionError(f"{index} of {source.name} has no weight_map")
            return [index, *sorted(set(map(str, shards.values())))]
    raise ConversionError(f"{source.name} has no {' or '.join(_WEIGHT_FILES)}, whole or sharded")


def read_tensors(source: Source) -> dict[str, StoredTensor]:
    tensors: dict[str, StoredTensor] = {}
    for path in source.fetch(*weight_filenames(source)):
        if path.suffix == ".json":
            continue
        for name, tensor in read_weight_file(path).items():
            if tensors.setdefault(name, tensor) is not tensor:
                first = tensors[name].path.name
                raise ConversionError(f"tensor {name} is in both {first} and {path.name}")
    return tensors


def read_weight_file(path: Path) -> dict[str, StoredTensor]:
    with path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise ConversionError(f"{path} is a Git LFS pointer: run `git lfs pull` there")
    return _read_safetensors(path) if path.suffix == ".safetensors" else read_torch_pickle(path)


def _read_safetensors(path: Path) -> dict[str, StoredTensor]:
    try:
        with safe_open(path, "numpy") as file:
            slices = {name: file.get_slice(name) for name in file.offset_keys()}
    except SafetensorError:
        raise ConversionError(f"{path} is cut short, damaged, or not a safetensors file") from None
    tensors = {}
    for name, stored in slices.items():
        if (dtype := stored.get_dtype()) not in SAFETENSORS_DTYPES:
            raise ConversionError(f"tensor {name} has the unsupported type {dtype}")
        shape = tuple(stored.get_shape())
        tensors[name] = StoredTensor(
            path, SAFETENSORS_DTYPES[dtype], shape, partial(_load_safetensor, path, name)
        )
    return tensors


def _load_safetensor(path: Path, name: str) -> Array:
    # With a map, the pages that were read would count as memory in use beside the copy.
    with safe_open(path, "numpy", backend="pread") as file:
        tensor: Array = file.get_tensor(name)
    return tensor

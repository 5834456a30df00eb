"""Locates the tensors in a file written by `torch.save`, without torch.

Such a file is an uncompressed zip of one pickle and the storages that it refers to. A pickle can
call whatever it can name, so the only names that resolve here are inert stand-ins.
"""

import io
import pickle
import pickletools
import struct
import zipfile
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from converter.checkpoint.tensor import TORCH_DTYPES, Array, StoredTensor
from converter.errors import ConversionError

_ZIP_LOCAL_HEADER = struct.Struct("<26xHH")


class _Storage(NamedTuple):
    kind: str
    key: str


class _View(NamedTuple):
    """A tensor as a view of a storage. Its offset and strides count elements, as torch does."""

    storage: _Storage
    first: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def span(self) -> int:
        """The number of elements from the first to the last."""
        steps = zip(self.shape, self.strides, strict=True)
        return 0 if 0 in self.shape else 1 + sum((size - 1) * step for size, step in steps)

    def fits_in(self, num_elements: int) -> bool:
        numbers = (self.first, *self.shape, *self.strides)
        is_valid = all(type(number) is int and number >= 0 for number in numbers)
        return is_valid and self.first + self.span <= num_elements

    def load(self, path: Path, start: int) -> Array:
        """Map the tensor read-only. Each has its own map, whose pages go when the array does."""
        dtype = TORCH_DTYPES[self.storage.kind]
        offset = start + self.first * dtype.itemsize
        memory = np.memmap(path, np.uint8, "r", offset, (self.span * dtype.itemsize,))
        strides = [step * dtype.itemsize for step in self.strides]
        return np.ndarray(self.shape, dtype, memory, strides=strides)


class _StateDict(dict[str, Any]):
    """Stands in for OrderedDict, on which torch sets a `_metadata` attribute."""


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], path: Path) -> None:
        super().__init__(file)
        self._path = path

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return lambda *items: _StateDict(*items)
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda *fields: _View(*fields[:4])
            case "torch._utils", "_rebuild_parameter":
                return lambda view, *_: view
            case "torch", _ if name in TORCH_DTYPES:
                return name
        raise ConversionError(
            f"{self._path} asks to run {f'{module}.{name}'!r}, but only plain tensors are read"
        )

    def persistent_load(self, pid: Any) -> _Storage:
        _, kind, key, *_ = pid
        return _Storage(kind, key)


def read_torch_pickle(path: Path) -> dict[str, StoredTensor]:
    with path.open("rb") as file:
        if file.read(1) == pickle.PROTO:
            raise ConversionError(f"{path} is in the format of torch before 1.6: save it again")
        try:
            with zipfile.ZipFile(file) as archive:
                return _read(path, file, archive)
        except (ConversionError, PermissionError):
            raise
        except Exception:  # a damaged pickle can raise nearly anything
            raise ConversionError(f"{path} is damaged, or not a torch checkpoint") from None


def _read(path: Path, file: IO[bytes], archive: zipfile.ZipFile) -> dict[str, StoredTensor]:
    # Every member is inside one folder, named after the file as it was first saved.
    members = {member.filename.partition("/")[2]: member for member in archive.infolist()}
    if any(member.compress_type != zipfile.ZIP_STORED for member in members.values()):
        raise ConversionError(f"{path} has been compressed since torch saved it: save it again")
    if "byteorder" in members and archive.read(members["byteorder"]) != b"little":
        raise ConversionError(f"{path} was saved on a big-endian machine")
    pickled = archive.read(members["data.pkl"])
    _check_sizes(pickled)
    views = _Unpickler(io.BytesIO(pickled), path).load()

    tensors = {}
    for name, view in views.items():
        if not isinstance(view, _View):
            raise ConversionError(f"{path} holds {name!r}, which is not a tensor")
        member = members[f"data/{view.storage.key}"]
        start = _data_offset(file, member)
        dtype = TORCH_DTYPES[view.storage.kind]
        # Reading a memory map past its file's end kills the process.
        if not view.fits_in(min(member.file_size, path.stat().st_size - start) // dtype.itemsize):
            raise ConversionError(f"{path} is cut short or damaged at tensor {name}")
        load = partial(view.load, path, start)
        tensors[str(name)] = StoredTensor(path, dtype, tuple(view.shape), load)
    return tensors


def _check_sizes(pickled: bytes) -> None:
    """The unpickler allocates whatever a length or a memo's index asks for, before checking it."""
    for opcode, argument, _ in pickletools.genops(pickled):  # this checks the lengths
        if opcode.name.endswith("PUT") and int(argument or 0) > len(pickled):
            raise pickle.UnpicklingError


def _data_offset(file: IO[bytes], member: zipfile.ZipInfo) -> int:
    # torch pads the local header to align the data, so the central directory cannot tell.
    file.seek(member.header_offset)
    name_size, extra_size = _ZIP_LOCAL_HEADER.unpack(file.read(_ZIP_LOCAL_HEADER.size))
    return file.tell() + int(name_size + extra_size)

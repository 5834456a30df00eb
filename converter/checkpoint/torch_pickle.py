"""Locates the tensors in a file written by `torch.save`, without torch.

Such a file is an uncompressed zip of one pickle and the storages that it refers to. A pickle can
call whatever it can name, so the only names that resolve here are inert stand-ins.
"""

import pickle
import struct
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import ml_dtypes
import numpy as np

from converter.checkpoint.tensor import Array, StoredTensor
from converter.errors import ConversionError

_STORAGE_DTYPES = {
    "DoubleStorage": np.dtype("<f8"),
    "FloatStorage": np.dtype("<f4"),
    "HalfStorage": np.dtype("<f2"),
    "BFloat16Storage": np.dtype(ml_dtypes.bfloat16),
    "LongStorage": np.dtype("<i8"),
    "IntStorage": np.dtype("<i4"),
    "ShortStorage": np.dtype("<i2"),
    "CharStorage": np.dtype("i1"),
    "ByteStorage": np.dtype("u1"),
    "BoolStorage": np.dtype("?"),
}
_ZIP_LOCAL_HEADER = struct.Struct("<26xHH")


class _Storage(NamedTuple):
    kind: str
    key: str


class _View(NamedTuple):
    storage: _Storage
    first: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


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
            case "torch", _ if name in _STORAGE_DTYPES:
                return name
        raise ConversionError(
            f"{self._path} asks to run {f'{module}.{name}'!r}, but only plain tensors are read"
        )

    def persistent_load(self, pid: Any) -> _Storage:
        _, kind, key, *_ = pid
        return _Storage(kind, key)


@dataclass(frozen=True, slots=True, kw_only=True)
class _MappedTensor:
    path: Path
    offset: int
    """Of the first element, in bytes."""
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements, as torch counts them."""

    @property
    def span(self) -> int:
        """Bytes from the first element to the end of the last."""
        if 0 in self.shape:
            return 0
        last = sum((size - 1) * step for size, step in zip(self.shape, self.strides, strict=True))
        return (last + 1) * self.dtype.itemsize

    def lies_within(self, start: int, end: int) -> bool:
        """Reading a memory map past its file's end kills the process, so readers check first."""
        numbers = (self.offset, *self.shape, *self.strides)
        if not all(type(number) is int and number >= 0 for number in numbers):
            return False
        return start <= self.offset and self.offset + self.span <= end

    def load(self) -> Array:
        """A read-only view. Each tensor has its own map, whose pages go when the view does."""
        memory = np.memmap(self.path, np.uint8, "r", self.offset, (self.span,))
        strides = [step * self.dtype.itemsize for step in self.strides]
        return np.ndarray(self.shape, self.dtype, memory, strides=strides)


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
    with archive.open(members["data.pkl"]) as pickled:
        views = _Unpickler(pickled, path).load()

    tensors = {}
    for name, view in views.items():
        if not isinstance(view, _View):
            raise ConversionError(f"{path} holds {name!r}, which is not a tensor")
        member = members[f"data/{view.storage.key}"]
        start = _data_offset(file, member)
        dtype = _STORAGE_DTYPES[view.storage.kind]
        tensor = _MappedTensor(
            path=path,
            offset=start + view.first * dtype.itemsize,
            dtype=dtype,
            shape=tuple(view.shape),
            strides=tuple(view.strides),
        )
        if not tensor.lies_within(start, min(start + member.file_size, path.stat().st_size)):
            raise ConversionError(f"{path} is cut short or damaged at tensor {name}")
        tensors[str(name)] = StoredTensor(path, dtype, tensor.shape, tensor.load)
    return tensors


def _data_offset(file: IO[bytes], member: zipfile.ZipInfo) -> int:
    # torch pads the local header to align the data, so the central directory cannot tell.
    file.seek(member.header_offset)
    name_size, extra_size = _ZIP_LOCAL_HEADER.unpack(file.read(_ZIP_LOCAL_HEADER.size))
    return file.tell() + int(name_size + extra_size)

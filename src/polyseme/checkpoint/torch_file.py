"""A state dict that `torch.save` wrote, read without PyTorch and without running its code.

Both formats hold a pickle whose tensors refer to storages of raw numbers. Since PyTorch 1.6 the
pickle and the storages are members of a zip. Before that, they followed one another in one file.
"""

import math
import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyseme.checkpoint.container import Shapes
from polyseme.errors import ModelError
from polyseme.files.damage import reporting_damage
from polyseme.files.limits import check_tensors, check_zip

_EXPECTED = "a file that PyTorch wrote"
_MAGIC = 0x1950A86A20F9469CFC6C
_BFLOAT16 = "u2"  # NumPy has no such type, and no storage class holds real uint16
_STORAGES = {
    "DoubleStorage": "f8",
    "FloatStorage": "f4",
    "HalfStorage": "f2",
    "BFloat16Storage": _BFLOAT16,
    "LongStorage": "i8",
    "IntStorage": "i4",
    "ShortStorage": "i2",
    "CharStorage": "i1",
    "ByteStorage": "u1",
    "BoolStorage": "b1",
}


class _Storage(NamedTuple):
    key: str
    code: str  # NumPy's, without a byte order
    length: int
    start: int  # old files may refer to a view of a storage

    @property
    def n_bytes(self) -> int:
        return self.length * np.dtype(self.code).itemsize


class _Tensor(NamedTuple):
    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def _tensor(storage: _Storage, offset: int, shape: Any, strides: Any, *_: object) -> _Tensor:
    tensor = _Tensor(storage, storage.start + offset, tuple(shape), tuple(strides))
    numbers = (tensor.offset, *tensor.shape, *tensor.strides)
    if not all(isinstance(number, int) and number >= 0 for number in numbers):
        raise ValueError("a tensor's shape makes no sense")
    return tensor


def _parameter(tensor: _Tensor, *_: object) -> _Tensor:
    return tensor


_ALLOWED: dict[str, Any] = {
    "collections.OrderedDict": OrderedDict,
    "__builtin__.set": set,
    "builtins.set": set,
    "torch.Size": tuple,
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_parameter": _parameter,
}


class _Unpickler(pickle._Unpickler):
    """Imports nothing: each name that it allows stands for a container or for a record of ours.

    This is the unpickler written in Python. One damaged index makes the C one fill gigabytes.
    """

    read: Callable[[int], bytes]  # the rest of the pickle, while it is being loaded

    def __init__(self, file: IO[bytes], path: Path) -> None:
        super().__init__(file, encoding="latin1")  # for Python 2's strings
        self._path = path
        self.storages: dict[str, _Storage] = {}

    def find_class(self, module: str, name: str) -> Any:
        if module in ("torch", "torch.cuda") and name in _STORAGES:
            return _STORAGES[name]
        if allowed := _ALLOWED.get(f"{module}.{name}"):
            return lambda *arguments: allowed(*arguments)  # a copy, since a pickle can alter it
        if not self.read(1):
            raise EOFError("it ends inside a name")
        raise ModelError(
            f"{self._path} is a pickle that asks to run {f'{module}.{name}'!r:.100}, so it is "
            "refused, and nothing has been run. Only a state dict of plain tensors is read."
        )

    def persistent_load(self, pid: Any) -> _Storage:
        kind, code, key, _device, length, *view = pid
        is_known = kind == "storage" and code in _STORAGES.values()
        if not (is_known and isinstance(length, int) and length >= 0):
            raise ValueError("it refers to something other than a storage")
        self.storages[key] = _Storage(key, code, length, view[0][1] if any(view) else 0)
        return self.storages[key]


@contextmanager
def open_state(path: Path) -> Iterator["TorchState"]:
    with ExitStack() as stack:
        with reporting_damage(path, _EXPECTED):
            try:
                state = TorchState(stack.enter_context(path.open("rb")), path)
            except MemoryError as error:  # no tensor has been read yet
                raise ValueError("it declares an impossible size") from error
        yield state


class TorchState(Mapping[str, NDArray[Any]]):
    """Reads a tensor each time it is asked for. Entries that aren't tensors are left out."""

    def __init__(self, file: IO[bytes], path: Path) -> None:
        self._file, self._path = file, path
        self._size = path.stat().st_size
        self._order = "<"
        self._zip: zipfile.ZipFile | None = None
        self._folder = ""  # in the zip
        self._starts: dict[str, int] = {}  # of the storages, where there is no zip
        is_zip = file.read(2) == b"PK"
        file.seek(0)
        found = self._read_zip() if is_zip else self._read_stream()
        if not isinstance(found, dict):
            raise ModelError(f"{path} should hold a state dict, which maps names to tensors.")
        self._tensors = {
            key: value
            for key, value in dict.items(found)
            if isinstance(key, str) and isinstance(value, _Tensor)
        }
        self.shapes: Shapes = {key: tuple(value.shape) for key, value in self._tensors.items()}
        check_tensors(self.shapes, path)

    def __getitem__(self, key: str) -> NDArray[Any]:
        storage, offset, shape, strides = self._tensors[key]
        with reporting_damage(self._path, _EXPECTED):
            if math.prod(shape) > max(storage.length, self._size):
                raise ValueError(f"{key} is far larger than the file")
            dtype = np.dtype(self._order + storage.code)
            # NumPy checks that the view lies within the buffer.
            values: NDArray[Any] = np.ndarray(
                shape,
                dtype,
                buffer=self._read_storage(storage),
                offset=offset * dtype.itemsize,
                strides=[stride * dtype.itemsize for stride in strides],
            )
        if storage.code == _BFLOAT16:
            return (values.astype(np.uint32) << 16).view(np.float32)
        return values

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)

    def _read_zip(self) -> object:
        self._zip = archive = zipfile.ZipFile(self._file)
        check_zip(archive, self._size, self._path)
        names = archive.namelist()
        self._folder = names[0].partition("/")[0]
        if (order := f"{self._folder}/byteorder") in names and archive.read(order) == b"big":
            self._order = ">"
        with archive.open(f"{self._folder}/data.pkl") as member:
            return _Unpickler(member, self._path).load()

    def _read_stream(self) -> object:
        """Five pickles, then each storage after its length. All of it is little-endian."""

        def load() -> Any:
            return _Unpickler(self._file, self._path).load()

        if load() != _MAGIC:
            raise ValueError("it doesn't start as PyTorch's files do")
        _version, _system = load(), load()
        unpickler = _Unpickler(self._file, self._path)
        found = unpickler.load()
        keys = load()
        position = self._file.tell()
        for key in keys:
            self._starts[key] = position + 8
            position += 8 + unpickler.storages[key].n_bytes
        if position > self._size:
            raise EOFError(f"it has {self._size:,} bytes of {position:,}")
        return found

    def _read_storage(self, storage: _Storage) -> bytes:
        if self._zip:
            content = self._zip.read(f"{self._folder}/data/{storage.key}")
        else:
            self._file.seek(self._starts[storage.key] - 8)
            if int.from_bytes(self._file.read(8), "little") != storage.length:
                raise ValueError("a storage has the wrong length")
            content = self._file.read(storage.n_bytes)
        if not content or len(content) != storage.n_bytes:
            raise ValueError("a storage has the wrong length")
        return content


class RenamedState(Mapping[str, NDArray[Any]]):
    """Tensors under other keys. `places` gives each one's file, and its key there."""

    def __init__(self, places: dict[str, tuple[TorchState, str]]) -> None:
        self._places = places
        self.shapes: Shapes = {name: file.shapes[key] for name, (file, key) in places.items()}

    def __getitem__(self, name: str) -> NDArray[Any]:
        file, key = self._places[name]
        return file[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

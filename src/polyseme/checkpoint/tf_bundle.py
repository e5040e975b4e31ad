"""The variables of a TensorFlow checkpoint, read without TensorFlow.

The `.index` file is a LevelDB table. It maps each variable's name to a protocol buffer
(`BundleEntryProto`) that says where in the `.data-*` shards its numbers lie.
"""

import io
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cramjam
import numpy as np
from numpy.typing import NDArray

from polyseme.errors import ModelError
from polyseme.files.damage import reporting_damage
from polyseme.files.limits import check_tensors

_EXPECTED = "part of a TensorFlow checkpoint"
_FOOTER_BYTES = 48
_MOST_SNAPPY_EXPANSION = 22  # three bytes stand for at most 64
_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_DTYPES = {1: "f4", 2: "f8", 19: "f2"}  # by their numbers in TensorFlow's DataType


class _Variable(NamedTuple):
    dtype: int
    shape: tuple[int, ...]
    shard: int
    offset: int
    n_bytes: int
    checksum: int
    is_partitioned: bool


class Bundle:
    def __init__(self, index: Path) -> None:
        self._index = index
        with reporting_damage(index, _EXPECTED):
            entries = dict(_table(index.read_bytes()))
            header = _fields(entries.pop(b""))
            self._n_shards: int = _last(header, 1)
            self._order = ">" if _last(header, 2) else "<"
            self._variables = {
                name.decode(errors="replace"): _variable(entry) for name, entry in entries.items()
            }
        self.shapes = {name: variable.shape for name, variable in self._variables.items()}
        check_tensors(self.shapes, index)
        for variable in self._variables.values():
            with reporting_damage(shard := self._shard(variable), _EXPECTED):
                if (size := shard.stat().st_size) < variable.offset + variable.n_bytes:
                    raise EOFError(f"it ends after {size:,} bytes")

    def read(self, name: str) -> NDArray[Any]:
        variable = self._variables[name]
        if variable.is_partitioned or variable.dtype not in _DTYPES:
            raise ModelError(f"{self._index}: {name} isn't one whole array of real numbers.")
        dtype = np.dtype(self._order + _DTYPES[variable.dtype])
        with reporting_damage(shard := self._shard(variable), _EXPECTED), shard.open("rb") as file:
            file.seek(variable.offset)
            content = file.read(variable.n_bytes)
            if _checksum(content) != variable.checksum:
                raise ValueError(f"{name} fails its checksum")
            return np.frombuffer(content, dtype).reshape(variable.shape)

    def _shard(self, variable: _Variable) -> Path:
        return self._index.with_suffix(f".data-{variable.shard:05}-of-{self._n_shards:05}")


def _checksum(content: bytes) -> int:
    """CRC-32C, masked as LevelDB stores it."""
    import google_crc32c

    crc: int = google_crc32c.value(content)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _variable(entry: bytes) -> _Variable:
    fields = _fields(entry)
    axes = _fields(b"".join(fields[2]))[2]
    return _Variable(
        dtype=_last(fields, 1),
        shape=tuple(_last(_fields(axis), 1) for axis in axes),
        shard=_last(fields, 3),
        offset=_last(fields, 4),
        n_bytes=_last(fields, 5),
        checksum=_last(fields, 6),
        is_partitioned=bool(fields[7]),
    )


class _ByteReader(io.BytesIO):
    def __bool__(self) -> bool:
        return self.tell() < self.getbuffer().nbytes

    def take(self, n_bytes: int) -> bytes:
        if len(content := self.read(n_bytes)) != n_bytes:
            raise EOFError("a record is cut short")
        return content

    def fixed(self, n_bytes: int) -> int:
        return int.from_bytes(self.take(n_bytes), "little")

    def varint(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            byte = self.fixed(1)
            number |= (byte & 127) << shift
            if byte < 128:
                return number
        raise ValueError("a number is too long")


def _fields(message: bytes) -> dict[int, list[Any]]:
    """The values of a protocol buffer's fields, by number."""
    fields: dict[int, list[Any]] = defaultdict(list)
    reader = _ByteReader(message)
    while reader:
        number, wire_type = divmod(reader.varint(), 8)
        if wire_type == 0:
            fields[number].append(reader.varint())
        elif wire_type == 2:
            fields[number].append(reader.take(reader.varint()))
        else:
            fields[number].append(reader.fixed({1: 8, 5: 4}[wire_type]))
    return fields


def _last(fields: dict[int, list[Any]], number: int) -> int:
    return int(fields[number][-1]) if fields[number] else 0


def _table(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The footer locates a block of metadata, then a block that locates the others."""
    if not content.endswith(_MAGIC):
        raise EOFError("its footer is missing")
    footer = _ByteReader(content[-_FOOTER_BYTES:])
    footer.varint(), footer.varint()
    for _, place in _block(content, footer):
        yield from _block(content, _ByteReader(place))


def _block(content: bytes, place: _ByteReader) -> Iterator[tuple[bytes, bytes]]:
    """Each key is stored as the length that it shares with the last one, and the rest."""
    start, n_bytes = place.varint(), place.varint()
    stored = _ByteReader(content[start : start + n_bytes + 5])
    body, compression = stored.take(n_bytes), stored.take(1)
    if _checksum(body + compression) != stored.fixed(4):
        raise ValueError("it fails its checksum")
    if compression != b"\0":  # some releases of TensorFlow compress the index with Snappy
        if cramjam.snappy.decompress_raw_len(body) > _MOST_SNAPPY_EXPANSION * len(body):
            raise ValueError("a block declares an impossible size")
        body = bytes(cramjam.snappy.decompress_raw(body))
    n_restarts = int.from_bytes(body[-4:], "little")  # a list for binary search ends the block
    reader, key = _ByteReader(body[: -4 * (n_restarts + 1)]), b""
    while reader:
        n_shared, n_new, n_value = reader.varint(), reader.varint(), reader.varint()
        key = key[:n_shared] + reader.take(n_new)
        yield key, reader.take(n_value)

"""A file's bytes a block at a time, whether or not it was compressed."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

from polyseme.files.limits import MOST_EXPANSION, check_expansion

DAMAGE = (OSError, EOFError, lzma.LZMAError, zlib.error)  # what reading may raise

_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"\xfd7zXZ": lzma.open,
    rb"BZh[1-9](1AY|\x17rE)": bz2.open,
}
_BLOCK_BYTES = 1 << 16


def find_decompressor(start: bytes) -> Callable[..., Any] | None:
    return next((how for magic, how in _DECOMPRESSORS.items() if re.match(magic, start)), None)


def read_blocks(file: io.BufferedReader, name: object) -> Iterator[bytes]:
    if (decompress := find_decompressor(file.peek(8))) is None:
        yield from _blocks(file)
        return
    # While the file expands too much, its blocks are held back. So if it is past the limit, it is
    # refused before any slow work is done on them.
    packed, held, n_unpacked = _Counter(file), [], 0
    with decompress(packed) as stream:
        for block in _blocks(stream):
            held.append(block)
            n_unpacked += len(block)
            check_expansion(n_unpacked, packed.n_read, name)
            if n_unpacked <= MOST_EXPANSION * packed.n_read:
                yield from held
                held.clear()
    yield from held


def _blocks(stream: IO[bytes]) -> Iterator[bytes]:
    """A short block is the last, since a terminal that is read again waits for more."""
    while len(block := stream.read(_BLOCK_BYTES)) == _BLOCK_BYTES:
        yield block
    yield block


class _Counter:
    """Gives little at a time, so that the count is close to what a decompressor has used."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.n_read = file, 0

    def read(self, n_bytes: int) -> bytes:
        content = self._file.read(min(n_bytes, 4096))
        self.n_read += len(content)
        return content


class BlockStream(io.RawIOBase):
    """Blocks as a file."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks, self._block = filter(None, blocks), io.BytesIO()
        self.n_read = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (n_bytes := self._block.readinto(buffer)):
            self._block = io.BytesIO(next(self._blocks, b""))
            n_bytes = self._block.readinto(buffer)
        self.n_read += n_bytes
        return n_bytes

"""A file's bytes a block at a time, whether or not it was compressed."""

import io
import lzma
import re
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, Any, cast

from xopen import xopen

from polyseme.files.limits import MOST_EXPANSION, check_expansion

DAMAGE = (OSError, EOFError, lzma.LZMAError, zlib.error)  # what reading an archive may raise

_BLOCK_BYTES = 1 << 16


def find_decompressor(start: bytes) -> bool:
    return bool(re.match(rb"\x1f\x8b|\xfd7zXZ|BZh", start))


def read_blocks(file: io.BufferedReader, name: object) -> Iterator[bytes]:
    """Raises OSError for a damaged file."""
    packed, held, n_unpacked = _CountingReader(file), [], 0
    stream = xopen(cast(IO[bytes], packed), "rb", threads=0)
    # While the file expands too much, its blocks are held back. So if it is past the limit, it is
    # refused before any slow work is done on them.
    for block in _blocks(file if stream is cast(object, packed) else stream):
        held.append(block)
        n_unpacked += len(block)
        if packed.n_read:
            check_expansion(n_unpacked, packed.n_read, name)
        if not packed.n_read or n_unpacked <= MOST_EXPANSION * packed.n_read:
            yield from held
            held.clear()
    yield from held


def _blocks(stream: IO[bytes]) -> Iterator[bytes]:
    """A short block is the last, since a terminal that is read again waits for more."""
    try:
        while len(block := stream.read(_BLOCK_BYTES)) == _BLOCK_BYTES:
            yield block
    except Exception as error:  # each of xopen's decompressors has errors of its own
        raise OSError(*error.args) from error
    yield block


class _CountingReader(io.RawIOBase):
    """Gives little at a time, so that the count is close to what a decompressor has used."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file, self.peek, self.n_read = file, file.peek, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.n_read += (n_bytes := self._file.readinto(memoryview(buffer)[:4096]))
        return n_bytes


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

"""A file's bytes a block at a time, decompressed by xopen if need be."""

import io
from collections.abc import Iterable, Iterator
from functools import partial
from typing import IO, Any, cast

from xopen import xopen

from polyseme.files.limits import MOST_EXPANSION, check_expansion


def read_blocks(file: io.BufferedIOBase, name: object) -> Iterator[bytes]:
    """Raises OSError for a damaged file."""
    # Small reads keep the count close to what the decompressor has used.
    packed, held, n_unpacked = BlockStream(iter(partial(file.read1, 4096), b"")), [], 0
    stream = xopen(cast(IO[bytes], packed), "rb", threads=0)
    while True:
        try:
            block = stream.read(1 << 16)
        except Exception as error:  # each decompressor has errors of its own
            raise OSError(*error.args) from error
        held.append(block)
        check_expansion(n_unpacked := n_unpacked + len(block), packed.n_read, name)
        # Blocks that expand too much wait, so that no slow work is done on a file past the limit.
        if not block or n_unpacked <= MOST_EXPANSION * packed.n_read:
            yield from filter(None, held)
            held.clear()
        if not block:
            return


class BlockStream(io.RawIOBase):
    """Blocks as a file, which counts the bytes that are read."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks, self._block, self.n_read = iter(blocks), memoryview(b""), 0

    def readable(self) -> bool:
        return True

    def peek(self, size: int) -> memoryview:
        self._block = self._block or memoryview(next(self._blocks, b""))
        return self._block[:size]

    def readinto(self, buffer: Any) -> int:
        n_bytes = len(start := self.peek(len(buffer)))
        buffer[:n_bytes], self._block = start, self._block[n_bytes:]
        self.n_read += n_bytes
        return n_bytes

"""What an embedder was made from, which is all that its pickle holds."""

import os
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from polyseme.checkpoint import Checkpoint, Floats
from polyseme.checkpoint.layout import local_path
from polyseme.files import StrPath


@dataclass(frozen=True, kw_only=True)
class Origin:
    model: str | None = None  # a name, an address or an absolute path; None for the bundled one
    options: str | None = None
    seed: int | None = None  # of the random weights that replace the model's own
    precision: str = "float32"
    device: str
    threads: int | None
    # The embedder fills these in.
    warm_up: tuple[tuple[str, ...], ...] = ()
    checksum: int = 0


def anchored(place: StrPath | None) -> str | None:
    """So that it names the same thing from another working folder."""
    if place is None:
        return None
    name = os.fspath(place)
    return os.path.abspath(os.path.expanduser(name)) if name and local_path(name) else name


class CheckedTensors(Mapping[str, Floats]):
    """A checkpoint's tensors, with a checksum of those that have been read.

    A file can change once it is loaded, so this can't wait until a pickle is wanted. `fingerprint`
    would add half to the time of every load, and leaves out the softmax.
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._checksums: dict[str, int] = {}

    def __getitem__(self, name: str) -> Floats:
        values = self._checkpoint.tensors[name]
        row_sums = values.view(np.uint32).sum(axis=-1, dtype=np.uint32)  # at the speed of memory
        self._checksums[name] = zlib.crc32(row_sums.tobytes())
        return values

    def __iter__(self) -> Iterator[str]:
        return iter(self._checkpoint.tensors)

    def __len__(self) -> int:
        return len(self._checkpoint.tensors)

    def checksum(self) -> int:
        found = self._checkpoint
        words = "\n".join(found.alphabet + found.words + found.vocabulary)
        text = f"{found.config}{sorted(self._checksums.items())}{words}"
        return zlib.crc32(text.encode(errors="surrogatepass"))
